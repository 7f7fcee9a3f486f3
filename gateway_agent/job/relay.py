"""Passes a program's output on to the driver's own, and remembers how it ended."""

from __future__ import annotations

import contextlib
import os
import select
import threading

_PIECE_SIZE = 1024**2  # No pipe holds more, so one read empties it.
_TAIL_SIZE = 128 * 1024
_LONGEST_FINISH = 10


class OutputRelay:
    def __init__(self) -> None:
        self._source, self.sink = os.pipe()
        """Both of the program's streams write to `sink`, which keeps their order."""
        self._told, self._tell = os.pipe()
        self._tail = b""
        self._thread = threading.Thread(target=self._copy, daemon=True)
        self._thread.start()

    def finish(self) -> str:
        """Pass on what is left, and return the end of the output.

        This does not wait for the pipe to close, since a process that has escaped may hold it.
        """
        os.write(self._tell, b".")
        self._thread.join(_LONGEST_FINISH)
        if not self._thread.is_alive():
            for end in (self._source, self.sink, self._told, self._tell):
                os.close(end)
        return self._tail.decode(errors="replace")

    def _copy(self) -> None:
        while True:
            ready, _, _ = select.select([self._source, self._told], [], [])
            if self._source in ready:
                piece = os.read(self._source, _PIECE_SIZE)
                self._tail = (self._tail + piece)[-_TAIL_SIZE:]
                with contextlib.suppress(OSError):  # A log that fails must not stall the program.
                    while piece:
                        piece = piece[os.write(1, piece) :]
            if self._told in ready:
                return
