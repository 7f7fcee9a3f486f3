"""The gateway's side of `commands.py`."""

import base64
import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias, TypedDict

from gateway_server.backends import LogChunk, TemporaryError

from .._node.directory import MemberDirectory
from .._standalone import standalone

COMMANDS_PROGRAM = f"{standalone(f'{__package__}.commands')}main()\n"
"""For `python -c`, where this package is not installed."""

Transport: TypeAlias = Callable[[bytes], Awaitable[tuple[bytes, bytes]]]
"""Runs `commands.py` with this input, and returns its standard output and standard error."""


class Completed(TypedDict):
    """What a program did."""

    status: int
    out: str
    err: str


class ExitRecord(TypedDict):
    """What a member's directory says of how it ended."""

    has_run: bool
    exit_status: int | None
    queue_log: str


class MemberState(ExitRecord):
    """A member that `RemoteDirectory.launch` was asked to start."""

    was_launched: bool
    is_running: bool
    holds: dict[str, Any]
    """What its spec has under this key."""


class RemoteDirectory:
    """A member's directory on another host, or of another account. Calls raise `TemporaryError`."""

    def __init__(self, path: str, transport: Transport, where: str) -> None:
        """`where` goes into messages, as in "as alice" or "on node-1"."""
        self._path, self._transport, self._where = path, transport, where

    async def run(self, command: Sequence[str], stdin: str = "") -> Completed:
        """Run a program, in the directory if that exists."""
        completed: Completed = await self._call("run", command=command, stdin=stdin)
        return completed

    async def submit(
        self, contents: Mapping[str, bytes], command: Sequence[str], stdin: str
    ) -> Completed:
        """Create the directory unless it exists, and run a program in it."""
        files = _encoded(contents)
        completed: Completed = await self._call("submit", files=files, command=command, stdin=stdin)
        return completed

    async def stage(self, contents: Mapping[str, bytes]) -> None:
        """Create the directory unless it exists. A `submit` may still follow."""
        # The first release has no command for this, but a submit that fails leaves no receipt.
        await self.submit(contents, ["false"], "")

    async def launch(self, contents: Mapping[str, bytes]) -> None:
        """Create the directory and start its script, unless that was done before."""
        await self._call("launch", files=_encoded(contents))

    async def stop(self, grace: float) -> None:
        """End what `launch` started, and remove the directory."""
        await self._call("end", grace=grace)

    async def remove(self, *, keys_only: bool) -> None:
        await self._call("remove", keys_only=keys_only)

    async def read_exit(self) -> ExitRecord:
        record: ExitRecord = await self._call("ending")
        return record

    async def has_keys(self) -> bool:
        """Return whether the member's files are there, as they are from its start to its stop."""
        files = MemberDirectory(Path(self._path)).files
        return (await self.run(["test", "-d", str(files)]))["status"] == 0

    async def read_log(self, limit: int, cursor: str | None) -> LogChunk:
        start = int(cursor) if cursor else None
        # A site's `as_user_command` may be of a release that does not count what it skips.
        data, position, *skipped = await self._call("read_log", limit=limit, cursor=start)
        return LogChunk(base64.b64decode(data)[:limit], str(position), *map(int, skipped))

    async def list_members(self) -> dict[str, MemberState]:
        """Return the members whose directories are in this one, by those directories' names."""
        members: dict[str, MemberState] = await self._call("survey")
        return members

    async def _call(self, name: str, /, **arguments: Any) -> Any:
        # The keys are those of the first release, which may be at the other end.
        request = json.dumps({"errand": name, "home": self._path, **arguments})
        output, errors = await self._transport(request.encode())
        try:
            # A shell or `sudo` may have printed a banner first.
            reply = dict(json.loads(output.strip().rpartition(b"\n")[2]))
        except (TypeError, ValueError):
            cause = errors.decode(errors="replace").strip().rpartition("\n")[2] or "no answer"
            message = f"The gateway cannot act {self._where}: {cause.rstrip('.')}."
            raise TemporaryError(message) from None
        if "result" not in reply:
            message = f"The gateway could not do this {self._where}: {reply.get('error')}."
            raise TemporaryError(message)
        return reply["result"]


def _encoded(contents: Mapping[str, bytes]) -> dict[str, str]:
    return {name: base64.b64encode(content).decode() for name, content in contents.items()}
