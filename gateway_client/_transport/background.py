"""One thread does all talking to gateways, so that a busy or absent event loop costs no lease."""

from __future__ import annotations

import asyncio
import atexit
import concurrent.futures
import contextlib
import os
import sys
import threading
from collections.abc import Awaitable, Callable, Coroutine
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from aiohttp import ClientSession

_Result = TypeVar("_Result")

_LONGEST_EXIT = 15


class Background:
    def __init__(self) -> None:
        self.closers: set[Callable[[], Awaitable[None]]] = set()
        """What must run before the process exits."""
        self.loop = asyncio.new_event_loop()
        self.loop.set_default_executor(_LastingExecutor(thread_name_prefix="gateway"))
        self._sessions: dict[Callable[[], ClientSession], ClientSession] = {}
        self.waits = 0
        """How many requests a gateway holds until something changes."""
        self.is_exiting = False
        self._thread = threading.Thread(target=self._run_loop, name="gateway", daemon=True)
        self._thread.start()
        atexit.register(self._exit)

    @property
    def session(self) -> ClientSession:
        return self.session_of(_plain_session)

    def session_of(self, make: Callable[[], ClientSession]) -> ClientSession:
        if make not in self._sessions:
            self._sessions[make] = make()
        return self._sessions[make]

    def submit(self, work: Coroutine[Any, Any, _Result]) -> concurrent.futures.Future[_Result]:
        return asyncio.run_coroutine_threadsafe(work, self.loop)

    def run(self, work: Callable[[], Coroutine[Any, Any, Any]], *, asynchronous: bool) -> Any:
        """The result of `work()` or, for a caller that must not block, a coroutine for it."""
        if asynchronous or self.is_current:
            return self._awaited(work)
        future = self.submit(work())
        try:
            return future.result()
        finally:
            future.cancel()  # After Ctrl-C.

    @property
    def is_current(self) -> bool:
        return threading.current_thread() is self._thread

    def _run_loop(self) -> None:
        while True:
            # The task that raised it has it too, and so passes it to whoever waits.
            with contextlib.suppress(SystemExit, KeyboardInterrupt):
                self.loop.run_forever()
                return

    async def _awaited(self, work: Callable[[], Coroutine[Any, Any, _Result]]) -> _Result:
        return await asyncio.wrap_future(self.submit(work()))

    def _exit(self) -> None:
        async def close() -> None:
            self.is_exiting = True
            await asyncio.gather(
                *(closer() for closer in list(self.closers)), return_exceptions=True
            )
            for session in self._sessions.values():
                await session.close()

        if self._thread.is_alive():
            with contextlib.suppress(TimeoutError, KeyboardInterrupt):
                self.submit(close()).result(_LONGEST_EXIT)


def _plain_session() -> ClientSession:
    import aiohttp

    # No cookies, because gateways and users share this session.
    connector = aiohttp.TCPConnector(limit=most_connections())
    return aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())


def most_connections() -> int:
    """For requests to gateways. The program needs the rest of its open files for itself."""
    if sys.platform == "win32":
        return 16_384
    import resource

    return resource.getrlimit(resource.RLIMIT_NOFILE)[0] * 3 // 4


class _LastingExecutor(concurrent.futures.ThreadPoolExecutor):
    """Python shuts thread pools before `atexit`, where stopping a cluster needs a name look-up."""

    def submit(
        self, function: Callable[..., _Result], /, *args: Any, **kwargs: Any
    ) -> concurrent.futures.Future[_Result]:
        if threading.main_thread().is_alive():
            return super().submit(function, *args, **kwargs)
        done = concurrent.futures.Future[_Result]()
        done.set_result(function(*args, **kwargs))
        return done


_instances: dict[int, Background] = {}
_creating = threading.Lock()


def background() -> Background:
    """This process's instance; a forked child gets its own."""
    pid = os.getpid()
    if pid not in _instances:
        with _creating:
            if pid not in _instances:
                _instances[pid] = Background()
    return _instances[pid]
