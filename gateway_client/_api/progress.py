"""Says what a wait is waiting for."""

import sys
import time
from collections.abc import Callable

LONGEST_HOLD = 20
_SILENT_FOR = 3


class Progress:
    """Reports each change during one wait.

    By default it prints only in a terminal or notebook, and only once the wait is noticeable.
    """

    def __init__(self, choice: bool | Callable[[str], object] | None) -> None:
        self._silent_until = time.monotonic() + (_SILENT_FOR if choice is None else 0)
        self._is_default = choice is None
        if choice is None:
            choice = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
        self._output = choice if callable(choice) else _print if choice else None
        self._last_text: str | None = None
        self._bar_width = 0

    @property
    def hold(self) -> float:
        """How many seconds the next long poll may last without delaying the first message."""
        silence = self._silent_until - time.monotonic()
        return silence if self._output and silence > 0 else LONGEST_HOLD

    def show(self, text: str, *, is_in_line: bool = False) -> None:
        """A wait in line can last for hours, so by default a log file hears of it too."""
        output = self._output or (_print if is_in_line and self._is_default else None)
        if output and text != self._last_text and time.monotonic() >= self._silent_until:
            self._last_text = text
            output(text)

    def show_bar(self, text: str) -> None:
        """Like `show`, but a terminal gets the text in place of the one before."""
        if self._output is not _print:
            self.show(text)
        elif time.monotonic() >= self._silent_until:
            self._bar_width = max(self._bar_width, len(text))
            print(f"\r{text:<{self._bar_width}}", end="", file=sys.stderr, flush=True)

    def end_bar(self) -> None:
        if self._bar_width:
            self._bar_width = 0
            _print("")

    def finish(self, text: str) -> None:
        """Report the end of the wait, unless nothing of it was reported."""
        if self._last_text:
            self.show(text)


def _print(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
