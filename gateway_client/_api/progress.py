"""Says what a wait is waiting for."""

import sys
import time
from collections.abc import Callable

LONGEST_HOLD = 20
_SILENT_FOR = 3


class Progress:
    """Unless told otherwise, it speaks only to a person, and only when the wait is noticeable."""

    def __init__(self, choice: bool | Callable[[str], object] | None) -> None:
        self._silent_until = time.monotonic() + (_SILENT_FOR if choice is None else 0)
        if choice is None:
            choice = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
        self._say = choice if callable(choice) else _print if choice else None
        self._said: str | None = None

    @property
    def hold(self) -> float:
        silence = self._silent_until - time.monotonic()
        return silence if self._say and silence > 0 else LONGEST_HOLD

    def show(self, text: str) -> None:
        if self._say and text != self._said and time.monotonic() >= self._silent_until:
            self._said = text
            self._say(text)

    def finish(self, text: str) -> None:
        if self._said:
            self.show(text)


def _print(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
