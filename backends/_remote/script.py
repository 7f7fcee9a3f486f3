"""The Bash script that is a remote member, and the other files in its directory."""

import shlex
from collections.abc import Sequence
from typing import Any

from gateway_server.backends import Launch

from .._node.directory import initial_contents
from .._standalone import standalone

SCRIPT_NAME = "job.sh"

_KEEPER = f"{standalone(f'{__package__}.keeper')}main()\n".encode()


def member_script(launch: Launch, header: Sequence[str] = (), directory: str | None = None) -> str:
    """The script holds no secret. It must be run in the member's directory, unless
    `directory` names that, as a word for the shell.
    """
    settings = launch.shape.settings
    lines = list(header)
    if directory:
        lines.append(f"cd {directory} || exit")
    lines += [
        "mkdir started || exit 0  # A twin of this job came first.",
        "exec >> log 2>&1",
        "member_home=$PWD",
        """trap 'echo $? > "$member_home/exit"' EXIT""",
        settings["setup"],
        "shopt -s execfail",
        f'exec {shlex.quote(settings["python"])} "$member_home/keeper.py"',
    ]
    return "\n".join(filter(None, lines)) + "\n"


def directory_contents(
    launch: Launch, script: str, grace: float, log_limit: int, **more_spec: Any
) -> dict[str, bytes]:
    """`more_spec` adds to the keeper's spec, or replaces parts of it."""
    settings = launch.shape.settings
    spec = {
        "script": launch.shape.script,
        "environment": dict(launch.environment),
        "interface": settings["interface"],
        "local_directory": settings["local_directory"],
        "grace": grace,
        "log_limit": log_limit,
        "host": None,
        **more_spec,
    }
    own = {SCRIPT_NAME: script.encode(), "keeper.py": _KEEPER}
    return own | initial_contents(spec, launch.shape.files)
