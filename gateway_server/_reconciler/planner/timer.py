from .facts import Facts

_ROUNDING = 1e-6


class Timer:
    """Answers questions about time, and remembers when its first "not yet" will change."""

    __slots__ = ("_age", "wake_in")

    def __init__(self, facts: Facts) -> None:
        self._age = facts.age
        self.wake_in: float | None = None
        """In how many seconds another pass is needed, even if nothing happens."""

    def wake_after(self, seconds: float) -> None:
        self.wake_in = min(self.wake_in or seconds, seconds)

    def is_over(self, seconds_left: float) -> bool:
        """Return whether a wait is over. If it is not, ask for a pass when it will be."""
        if seconds_left <= _ROUNDING:
            return True
        self.wake_after(seconds_left)
        return False

    def since(self, moment: float) -> float:
        return self._age(moment).real

    def has_lasted(self, since: float, duration: float) -> bool:
        return self.is_over(duration - self.since(since))

    def timed_out(self, since: float, timeout: float) -> bool:
        """Like `has_lasted`, for what others must do: the gateway's downtime does not count."""
        return self.is_over(timeout - self._age(since).served)

    def is_after(self, moment: float, other: float) -> bool:
        """An `other` of 0 stands for never, which every moment is after."""
        return not other or (-self.since(moment), moment) > (-self.since(other), other)
