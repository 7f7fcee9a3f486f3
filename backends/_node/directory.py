"""A member's directory, which is all that is needed to find, read and stop the member.

order.json   the spec: what its keeper is to run
files/       the launcher and credentials
log          its output. This exists once the member has started
exit         its exit status, or spaces while there is none

Members outlive upgrades, and replicas of two releases read the same directories. So these names
and what is in the files never change, but for new keys in the spec.
"""

from __future__ import annotations

import errno
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from .log_reader import read

_SPEC, _EXIT = "order.json", "exit"
_EXIT_WIDTH = 8


def initial_contents(spec: Mapping[str, Any], files: Mapping[str, bytes]) -> dict[str, bytes]:
    """Return the files that every member's directory starts with, by their paths in it."""
    return {
        _SPEC: json.dumps(spec).encode(),
        _EXIT: b" " * _EXIT_WIDTH,  # The disk may be full by the time that this is filled in.
        **{f"files/{name}": content for name, content in files.items()},
    }


class MemberDirectory:
    """All calls block."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.files = path / "files"
        self.log = path / "log"

    def create(
        self,
        contents: Mapping[str, bytes],
        draft_prefix: Path,
        complete: Callable[[Path], None] | None = None,
    ) -> None:
        """Make the directory appear whole or not at all. If it exists already, it stays as it is.

        It is written as a draft whose path begins with `draft_prefix`, and for this account alone.
        `complete` may change the draft before it gets its name.
        """
        draft = Path(tempfile.mkdtemp(prefix=draft_prefix.name, dir=draft_prefix.parent))
        try:
            (draft / "files").mkdir(0o700)
            for name, content in contents.items():
                descriptor = os.open(draft / name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
                with os.fdopen(descriptor, "wb") as file:
                    file.write(content)
            if complete:
                complete(draft)
            draft.rename(self.path)
        except OSError as error:
            shutil.rmtree(draft, ignore_errors=True)
            if error.errno not in (errno.EEXIST, errno.ENOTEMPTY):
                raise

    def spec(self) -> Any:
        return json.loads((self.path / _SPEC).read_bytes())

    def has_started(self) -> bool:
        return self.log.exists()

    def read_log(self, limit: int, position: int | None) -> tuple[bytes, int, int]:
        """See `log_reader.read`."""
        if not self.log.is_file():
            return b"", position or 0, 0
        return read(self.log, limit, position)

    def exit_status(self) -> int | None:
        try:
            return int(self.read_start(_EXIT, _EXIT_WIDTH))
        except ValueError:
            return None

    def record_exit(self, status: int) -> None:
        with (self.path / _EXIT).open("r+") as file:
            file.write(str(status))

    def read_start(self, name: str, limit: int) -> bytes:
        """Return the first bytes of one of its files, and nothing if that is not a plain file."""
        path = self.path / name
        try:
            if path.is_file():  # A member may have put a pipe there, which would never end.
                with path.open("rb") as file:
                    return file.read(limit)
        except FileNotFoundError:
            pass
        return b""
