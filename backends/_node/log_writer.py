"""Writes a member's log in the form that `log_reader` describes, and keeps it within its bound.

The member writes into a pipe, so it never meets a full disk.
"""

from __future__ import annotations

import contextlib
import os
import select
import signal
import threading
import time
from collections.abc import Sequence
from pathlib import Path

from .log_reader import CUT_MARK, LONGEST_MARK, origin

_LOST = b"\n[cluster-gateway: output was lost here: %s]\n"
_BLOCK = 64 * 1024
_LONGEST_BACKLOG = 4 * _BLOCK
_MOST_BYTES_OVERWRITTEN = 16 * 1024
_LARGEST_PIPE = 2**20
_RETRY_PERIOD = 1


class LogFile:
    """Appends to a file that exists. No failure to write is raised."""

    def __init__(self, path: Path, limit: int) -> None:
        self._path = path
        self._kept = limit // 4
        # During a cut the disk also holds the copy, and the write that went past this size.
        self._full = limit * 5 // 8
        self._open()
        self._failed_cut: tuple[float, int | None] | None = None
        self._loss = b""
        """The mark for what fell out of the backlog."""
        self._covered = (0, b"")
        """Where `_cover` wrote, and what was there."""
        self.backlog = b""
        """The latest output that the disk did not take."""

    def write(self, data: bytes) -> None:
        self.backlog += data
        try:
            self._uncover()
            self._cut_if_full()
            while self._loss:
                self._loss = self._append(self._loss)
            while self.backlog:
                self.backlog = self._append(self.backlog)
            # The cut follows the write, so that a member's last lines do not wait in memory for it.
            self._cut_if_full()
        except OSError as error:
            mark = _LOST % os.strerror(error.errno or 0).encode()
            if len(self.backlog) > _LONGEST_BACKLOG:
                self._loss, self.backlog = mark, self.backlog[-_LONGEST_BACKLOG:]
            with contextlib.suppress(OSError):
                self._cover(mark)

    def close(self) -> None:
        self._failed_cut = None
        self.write(b"")
        with contextlib.suppress(OSError):
            os.close(self._file)

    def _open(self) -> None:
        # A process that a site's set-up lines started may append to the file too.
        self._file = os.open(self._path, os.O_RDWR | os.O_APPEND)
        self._size = os.fstat(self._file).st_size

    def _append(self, data: bytes) -> bytes:
        """Returns what is left to write."""
        written = os.write(self._file, data)
        self._size = os.lseek(self._file, 0, os.SEEK_CUR)
        return data[written:]

    def _cover(self, mark: bytes) -> None:
        """While the file cannot grow, show the latest output by writing it over older output."""
        room = min(self._size - LONGEST_MARK - len(mark), _MOST_BYTES_OVERWRITTEN)
        if self.backlog and room > 0:
            latest = mark + self.backlog[-room:]
            start = self._size - len(latest)
            self._covered = start, os.pread(self._file, len(latest), start)
            self._overwrite(start, latest)

    def _uncover(self) -> None:
        (start, original), self._covered = self._covered, (0, b"")
        if original:
            self._overwrite(start, original)

    def _overwrite(self, start: int, data: bytes) -> None:
        with self._path.open("r+b") as file:
            file.seek(start)
            file.write(data)

    def _cut_if_full(self) -> None:
        if self._size < self._full:
            return
        # Each try takes all the room that a nearly full disk has left, so tries are spaced out.
        if self._failed_cut and time.monotonic() < self._failed_cut[0] + _RETRY_PERIOD:
            raise OSError(self._failed_cut[1], "The last cut failed")
        try:
            self._cut()
        except OSError as error:
            self._failed_cut = time.monotonic(), error.errno
            raise

    def _cut(self) -> None:
        oldest, offset = origin(os.pread(self._file, LONGEST_MARK, 0))
        start = self._size - self._kept
        new = self._path.with_name(f"{self._path.name}.new")
        try:
            with new.open("wb") as copy:
                os.fchmod(copy.fileno(), os.fstat(self._file).st_mode & 0o777)
                copy.write(CUT_MARK % (oldest + start - offset))
                for at in range(start, self._size, _BLOCK):
                    copy.write(os.pread(self._file, _BLOCK, at))
            # A reader has either the old file or the new one, and each is true to its first line.
            new.replace(self._path)
        finally:
            new.unlink(missing_ok=True)
        old = self._file
        self._open()
        os.close(old)


class Collector:
    """Redirects this process's `streams` into `pipe`, and empties that into the log.

    It has a thread of its own, so that a slow disk does not keep a keeper from stopping its member.
    """

    def __init__(
        self, path: Path, limit: int, pipe: tuple[int, int], streams: Sequence[int]
    ) -> None:
        self._log = LogFile(path, limit)
        self._output, writer = pipe  # The writer stays open, so that the pipe never ends.
        os.set_blocking(self._output, False)
        for stream in streams:
            os.dup2(writer, stream)
        self._is_over, self._say_over = os.pipe()
        self._thread: threading.Thread | None = None

    @classmethod
    def take_over(cls, path: Path, limit: int) -> Collector:
        """Take the log over from the shell that opened it. Output sent elsewhere stays there."""
        streams = [fd for fd in (1, 2) if os.path.samestat(os.fstat(fd), path.stat())]
        collector = cls(path, limit, os.pipe(), streams)
        collector.start()
        return collector

    def start(self) -> None:
        self._thread = threading.Thread(target=self._collect, daemon=True)
        self._thread.start()

    def finish(self) -> None:
        """Store the rest. A process that has escaped and still prints is not waited for."""
        if self._thread:
            os.write(self._say_over, b"!")
            self._thread.join()
        for _ in range(_LARGEST_PIPE // _BLOCK):
            self._move()
        self._log.close()

    def _collect(self) -> None:
        # Signals are for the main thread.
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        while True:
            wait = _RETRY_PERIOD if self._log.backlog else None
            if self._is_over in select.select([self._output, self._is_over], [], [], wait)[0]:
                return
            self._move()

    def _move(self) -> None:
        try:
            data = os.read(self._output, _BLOCK)
        except BlockingIOError:
            data = b""
        self._log.write(data)
