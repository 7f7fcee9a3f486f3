import time


class Uptime:
    """A clock that runs only while this gateway can serve: not paused, and with its database.

    Timeouts are counted on it, so that trouble of the gateway's own is held against nobody.
    """

    TICK = 0.5
    """The clock must be read this often, since it takes a longer gap for a pause."""

    _LONGEST_GAP = 2

    def __init__(self) -> None:
        self.is_halted = False
        self._seconds = self._at_last_write = 0.0
        self._read_at = time.monotonic()

    def seconds(self) -> float:
        now = time.monotonic()
        if not self.is_halted:
            gap = now - self._read_at
            self._seconds += gap if gap <= self._LONGEST_GAP else 0
        self._read_at = now
        return self._seconds

    def halt(self, since: float) -> None:
        """Stop the clock, and set it back to when the failed transaction began."""
        self._seconds = min(self.seconds(), max(since, self._at_last_write))
        self.is_halted = True

    def resume(self) -> None:
        """Start the clock after a write. A read proves less, since a database may be read-only."""
        self._at_last_write = self.seconds()
        self.is_halted = False

    def discount(self, seconds: float) -> None:
        """Take back time that has turned out to be lost."""
        self._seconds = self.seconds() - seconds
        self._at_last_write -= seconds
