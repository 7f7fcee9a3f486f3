"""Notices when the files of `reload_on_change` have changed."""

import contextlib
from collections.abc import Iterable
from pathlib import Path

_Stamps = dict[Path, tuple[int, int, float]]


class FileWatch:
    def __init__(self, paths: Iterable[str], read_at: float) -> None:
        self._paths = [Path(path).expanduser().absolute() for path in paths]
        self._seen = self._stamps()
        is_newer = any(changed_at > read_at for *_, changed_at in self._seen.values())
        self._in_force: _Stamps | None = None if is_newer else self._seen

    def has_changed(self) -> bool:
        """A file that is still being written does not count before it has stayed the same once."""
        before, self._seen = self._seen, self._stamps()
        if self._seen != before or self._seen == self._in_force:
            return False
        self._in_force = self._seen
        return True

    def _stamps(self) -> _Stamps:
        stamps = {}
        for path in self._paths:
            with contextlib.suppress(OSError):
                for file in filter(Path.is_file, path.iterdir() if path.is_dir() else [path]):
                    status = file.stat()
                    stamps[file] = status.st_ino, status.st_size, status.st_mtime
        return stamps
