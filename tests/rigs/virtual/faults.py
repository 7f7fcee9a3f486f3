import asyncio
import random
from collections import Counter
from dataclasses import dataclass, field

from .loop import OWNER


@dataclass
class Faults:
    """A step is either side of a transaction or of a backend's call."""

    seed: int
    rate: float = 0
    """The chance of each kind of trouble at each step."""
    crash_at_step: int | None = None
    clock_steps: tuple[int, ...] = (5, 90, 86400)
    is_database_down: bool = False
    is_backend_down: bool = False
    steps: list[str] = field(default_factory=list)
    injected: Counter = field(default_factory=Counter)

    def __post_init__(self):
        self.random = random.Random(self.seed)

    def strikes(self, kind, weight=1):
        if hit := self.random.random() < self.rate * weight:
            self.injected[kind] += 1
        return hit

    async def delay(self, longest):
        is_late = self.strikes("late")
        await asyncio.sleep(self.random.uniform(0, longest if is_late else 0.005))

    def step_clock(self, owner):
        """Whole seconds, so that a later moment may bear the very time of an earlier one."""
        owner.clock_error += self.random.choice([-1, 1]) * self.random.choice(self.clock_steps)

    async def step(self, what):
        gateway = OWNER.get()
        if not gateway.is_dead:
            self.steps.append(f"{asyncio.get_running_loop().time():.6f} {what}")
            if len(self.steps) == self.crash_at_step or self.strikes("crash", 0.05):
                gateway.kill()
            elif self.strikes("clock step", 0.1):
                self.step_clock(self.random.choice([gateway, gateway.database_host]))
            elif gateway.may_pause and self.strikes("pause", 0.1):
                gateway.pause_for(self.random.uniform(1, 40))
                await asyncio.sleep(0)
        if gateway.is_dead:
            asyncio.current_task().cancel()
            raise asyncio.CancelledError
