"""An event loop that jumps to its next timer, and whose tasks can be paused or killed by owner."""

import asyncio
import contextvars
import selectors

OWNER = contextvars.ContextVar("owner", default=None)


class Owner:
    """Stands for an operating-system process."""

    def __init__(self):
        self.is_dead = False
        self.paused_at = None
        self.clock_error = 0
        """How far its wall clock is ahead."""
        self.tasks = {}
        self.held_back = []

    def spawn(self, work):
        context = contextvars.copy_context()
        context.run(OWNER.set, self)
        return asyncio.get_running_loop().create_task(work, context=context)

    def pause(self):
        self.paused_at = asyncio.get_running_loop().time()

    def resume(self):
        self.paused_at, held_back, self.held_back = None, self.held_back, []
        for callback, context in held_back:
            asyncio.get_running_loop().call_soon(callback, context=context)

    def kill(self):
        """Clean-up code still runs, but the edges let nothing of it out."""
        self.is_dead = True
        self.resume()
        for task in list(self.tasks):
            task.cancel()


class _Jumping(selectors.SelectSelector):
    now = 1_000_000_000.0  # Zip files know no date before 1980.

    def select(self, timeout=None):
        assert timeout is not None, "Everything waits, and nothing will ever happen."
        self.now += max(timeout, 1e-6)
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._clock = _Jumping()
        super().__init__(self._clock)

    def time(self):
        return self._clock.now

    def wall_time(self):
        return self.time() + (owner.clock_error if (owner := OWNER.get()) else 0)

    def create_task(self, work, *, name=None, context=None):
        task = super().create_task(work, name=name, context=context)
        if owner := (context or contextvars.copy_context()).get(OWNER):
            owner.tasks[task] = None
            task.add_done_callback(owner.tasks.pop, context=contextvars.Context())
            if owner.is_dead:
                self.call_soon(task.cancel)
        return task

    def run_in_executor(self, executor, work, *arguments):
        """A thread would take real time, and finish at a moment that no seed repeats."""

        async def at_once():
            return work(*arguments)

        return self.create_task(at_once())

    def call_soon(self, callback, *args, context=None):
        return self._pausable(super().call_soon, (), callback, args, context)

    def call_at(self, when, callback, *args, context=None):
        return self._pausable(super().call_at, (when,), callback, args, context)

    def _pausable(self, schedule, when, callback, args, context):
        context = contextvars.copy_context() if context is None else context
        owner = context.get(OWNER)

        def run():
            if owner and owner.paused_at is not None:
                owner.held_back.append((run, context))
            elif not handle.cancelled():
                callback(*args)

        handle = schedule(*when, run, context=context)
        return handle
