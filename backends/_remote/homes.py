"""The gateway's side of `errands.py`."""

import base64
import json
import shlex
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeAlias

from gateway_server.backends import Launch, LogChunk, Member, Role, TemporaryError

from .._standalone import standalone
from . import errands, keeper

ERRANDS_SOURCE = standalone(errands)
_KEEPER_SOURCE = standalone(keeper).encode()

Errand: TypeAlias = Callable[..., Awaitable[Any]]
"""Called with the errand's name and its arguments."""


def home_name(member: Member) -> str:
    return f"{member.cluster}.{member.role}.{member.name}"


def member_of(name: str, **more: Any) -> Member | None:
    match name.split("."):
        case cluster, "scheduler" | "worker" as role, member:
            return Member(member, Role(role), cluster, **more)
    return None


def script(launch: Launch, header: Sequence[str], home: str | None) -> str:
    """It holds no secret. Without a `home`, it is run from there."""
    settings = launch.shape.settings
    lines = [
        *header,
        *([f"cd {shlex.quote(home)} || exit"] if home else []),
        "mkdir started || exit 0  # A twin of this job came first.",
        "exec >> log 2>&1",
        "member_home=$PWD",
        """trap 'echo $? > "$member_home/exit"' EXIT""",
        settings["setup"],
        "shopt -s execfail",
        f'exec {shlex.quote(settings["python"])} "$member_home/keeper.py"',
    ]
    return "\n".join(filter(None, lines)) + "\n"


def furnishings(
    launch: Launch, text: str, grace: float, log_limit: int, **order: Any
) -> dict[str, str]:
    settings = launch.shape.settings
    order = {
        "script": launch.shape.script,
        "environment": dict(launch.environment),
        "interface": settings["interface"],
        "local_directory": settings["local_directory"],
        "grace": grace,
        "log_limit": log_limit,
        "host": None,
        **order,
    }
    files = {
        "job.sh": text.encode(),
        "keeper.py": _KEEPER_SOURCE,
        "exit": b" " * 8,  # Filled in later, when the disk may be full.
        "order.json": json.dumps(order).encode(),
        **{f"files/{name}": content for name, content in launch.shape.files.items()},
    }
    return {name: base64.b64encode(content).decode() for name, content in files.items()}


def request(errand: str, home: str, **arguments: Any) -> bytes:
    return json.dumps({"errand": errand, "home": home, **arguments}).encode()


def result(output: bytes, complaints: bytes, who: str) -> Any:
    """A shell or `sudo` may have printed a banner first."""
    try:
        reply = dict(json.loads(output.strip().rpartition(b"\n")[2]))
    except (TypeError, ValueError):
        cause = complaints.decode(errors="replace").strip().rpartition("\n")[2] or "no answer"
        raise TemporaryError(f"The gateway cannot act {who}: {cause.rstrip('.')}.") from None
    if "result" not in reply:
        raise TemporaryError(f"The gateway could not do this {who}: {reply.get('error')}.")
    return reply["result"]


async def read_log(errand: Errand, limit: int, cursor: str | None) -> LogChunk:
    start = int(cursor) if cursor else None
    # A site's `as_user_command` may be of a release that does not count what it skips.
    data, position, *skipped = await errand("read_log", limit=limit, cursor=start)
    return LogChunk(base64.b64decode(data)[:limit], str(position), *map(int, skipped))
