import asyncio
import contextlib
import os
from collections.abc import Callable

from ._directory import LocalDirectory


class KeeperWatch:
    """Notices at once when a keeper ends, even one that an earlier gateway started."""

    def __init__(self, wake: Callable[[str], None]) -> None:
        self._wake = wake
        self._loop = asyncio.get_running_loop()
        self._watched: dict[str, tuple[int, asyncio.Event]] = {}

    def add(self, name: str, directory: LocalDirectory) -> None:
        if name in self._watched:
            return
        if (control := directory.open_control()) is None:
            self._wake(name)
            return
        self._watched[name] = control, asyncio.Event()
        # The writing end of a pipe counts as readable only once its reader is gone.
        self._loop.add_reader(control, self._ended, name)

    async def stop(self, name: str, directory: LocalDirectory) -> None:
        """Tell the keeper to stop its member, and wait until both are gone."""
        self.add(name, directory)
        if name in self._watched:
            control, ended = self._watched[name]
            with contextlib.suppress(BrokenPipeError):
                os.write(control, b"!")
            await ended.wait()

    def close(self) -> None:
        for name in list(self._watched):
            self._drop(name)

    def _ended(self, name: str) -> None:
        self._drop(name).set()
        self._wake(name)

    def _drop(self, name: str) -> asyncio.Event:
        control, ended = self._watched.pop(name)
        self._loop.remove_reader(control)
        os.close(control)
        return ended
