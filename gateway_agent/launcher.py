"""The first thing that a member runs: fill in what is known only here, then become the command.

It runs as the member's account, so a user's environment never touches a privileged process.
"""

from __future__ import annotations

import importlib
import json
import os
import socket
import sys
import tempfile
from pathlib import Path
from types import ModuleType


def main() -> None:
    files = Path(__file__).absolute().parent
    manifest = json.loads((files / "launch.json").read_bytes())
    facts = _local_facts(files, manifest["requested"])

    def filled(templates: dict[str, str]) -> dict[str, str]:
        return {name: template.format_map(facts) for name, template in templates.items()}

    environment = {
        **filled(manifest["defaults"]),
        **os.environ,
        **manifest["environment"],
        **filled(manifest["overrides"]),
        "CLUSTER_GATEWAY_FILES": str(files),
    }
    if (files / "requirements.txt").exists():
        _install(files / "requirements.txt", Path(facts["scratch"], "packages"), environment)
    arguments = [word.format_map(facts) for word in manifest["arguments"]]
    arguments += manifest["extra_arguments"]
    command = manifest["command"] + arguments
    # Configs for batch queues and YARN count on a shell for `~/bin/dask` and `$PREFIX/bin/dask`.
    if "$" in command[0]:
        import string

        command[0] = string.Template(command[0]).safe_substitute(environment)
    command[0] = os.path.expanduser(command[0])  # noqa: PTH111
    # A process that has the engine loaded has this module.
    if warm := sys.modules.get("cluster_gateway_warm"):
        warm.reuse_agent(manifest["agent"])
    if os.environ.get("CLUSTER_GATEWAY_HAS_SOFTWARE"):
        command = _of_agent("software.start", files).with_software(command, environment, files)
    ours = {*manifest["defaults"], *manifest["overrides"]} - {*manifest["environment"]}
    is_warm = warm and warm.can_run(command, environment, read_late=ours)
    if not is_warm and (head_start := manifest["head_start"]):
        place = len(command) - len(arguments)
        command[place:place] = [word.format_map(facts) for word in head_start["arguments"]]
        _lend(head_start["environment"], environment)
    elif "CLUSTER_GATEWAY_IS_EARLY" in environment:
        early = _of_agent("early", files)
        command = early.with_scheduler(command, environment, files, facts["member"])
    if warm and is_warm:
        warm.run(command, environment, read_late=ours)
    try:
        # All is passed as bytes, so that text arrives as UTF-8 whatever the locale here.
        os.execvpe(
            _utf8(command[0]),
            [_utf8(word) for word in command],
            {_utf8(name): _utf8(value) for name, value in environment.items()},
        )
    except OSError as error:
        print(f"Cannot run {command[0]!r}: {error.strerror}.", file=sys.stderr)
        sys.exit(127 if isinstance(error, FileNotFoundError) else 126)


def _of_agent(module: str, files: Path) -> ModuleType:
    sys.path.insert(0, str(files / "agent.zip"))
    try:
        return importlib.import_module(f"cluster_gateway_agent.{module}")
    finally:
        del sys.path[0]


def _lend(variables: dict[str, str], environment: dict[str, str]) -> None:
    """Add the variables that are not set, and say which, so that they can be taken out again."""
    lent = {name: value for name, value in variables.items() if name not in environment}
    environment.update(lent, CLUSTER_GATEWAY_LENT=" ".join(map("=".join, lent.items())))


def _install(requirements: Path, prefix: Path, environment: dict[str, str]) -> None:
    """Install beside the image's packages, which the member's account cannot change."""
    import subprocess
    import sysconfig

    # A user install can shadow a package, where any other would try to remove it.
    is_venv = sys.prefix != sys.base_prefix
    destination = ["--prefix", str(prefix)] if is_venv else ["--user"]
    scheme = "posix_prefix" if is_venv else "posix_user"
    library = sysconfig.get_path("purelib", scheme, {"base": prefix, "userbase": prefix})
    for name, first in (("PYTHONPATH", library), ("PATH", str(prefix / "bin"))):
        environment[name] = os.pathsep.join(filter(None, [first, environment.get(name)]))
    pip = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-cache-dir",
        "-r",
        str(requirements),
        *destination,
    ]
    settings = {"PYTHONUSERBASE": str(prefix), "PIP_BREAK_SYSTEM_PACKAGES": "1"}
    if status := subprocess.call(pip, env={**environment, **settings}):
        print("The extra packages could not be installed.", file=sys.stderr)
        sys.exit(status)


def _local_facts(files: Path, requested: dict[str, int]) -> dict[str, str]:
    variable, processes = os.environ.get, requested["processes"]
    memory = int(variable("CLUSTER_GATEWAY_MEMORY") or requested["memory"])
    cores = int(variable("CLUSTER_GATEWAY_CORES") or requested["cores"])
    # The agent's `early` replaces these stand-ins.
    scheduler_host = _bracketed(variable("CLUSTER_GATEWAY_SCHEDULER_HOST", "scheduler.invalid"))
    scheduler_port = variable("CLUSTER_GATEWAY_SCHEDULER_PORT", "0")
    return {
        "python": sys.executable,
        "files": str(files),
        "member": os.environ["CLUSTER_GATEWAY_MEMBER"],
        "host": _bracketed(variable("CLUSTER_GATEWAY_HOST") or socket.getfqdn()),
        # These two are for each of the member's processes.
        "memory": str(memory // processes),
        "cores": str(max(1, cores // processes)),
        "scratch": variable("CLUSTER_GATEWAY_SCRATCH") or tempfile.gettempdir(),
        "scheduler": f"{scheduler_host}:{scheduler_port}",
    }


def _bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def _utf8(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


if __name__ == "__main__":
    main()
