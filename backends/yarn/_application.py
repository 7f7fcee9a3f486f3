"""What is submitted to YARN for a cluster."""

import base64
import json
import math
import shlex
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import skein

from gateway_server.backends import Launch, PermanentError, Resources, Role, Shape

from .._standalone import standalone
from . import _keeper
from ._cluster_config import YarnClusterConfig

MASTER_LOG = "application.driver.log"

_KEEPER = standalone(_keeper.__name__)


def member_settings(config: YarnClusterConfig, role: Role) -> dict[str, Any]:
    """This blocks, since it looks at the files to localize."""
    wanted = config.resources(role)
    if role is Role.SCHEDULER:
        wanted = Resources(wanted.cores, wanted.memory + config.master_memory, wanted.gpus)
    return {
        "queue": config.queue.strip(),
        "memory_mb": math.ceil(wanted.memory / 2**20),
        "vcores": math.ceil(wanted.cores),
        "gpus": wanted.gpus,
        "files": {name: _file(name, given) for name, given in config.localize_files.items()},
        "setup": textwrap.dedent("\n".join(getattr(config, f"{role}_setup").splitlines())),
        "python": config.python,
        "credentials": config.control_credentials,
    }


def application_name(cluster: str) -> str:
    return f"cluster-gateway-{cluster}"


def application(
    scheduler: Launch, groups: Mapping[str, Shape], tag: str, viewer: str, log_limit: int
) -> Any:
    settings = scheduler.shape.settings
    return skein.ApplicationSpec(
        name=application_name(scheduler.member.cluster),
        user=scheduler.member.owner,
        queue=settings["queue"],
        tags=["cluster-gateway", tag],
        # YARN tells an application's host only to those who may view it.
        acls=skein.ACLs(enable=True, view_users=[viewer]),
        master=skein.Master(
            **_container(scheduler.shape, MASTER_LOG, log_limit),
            env=encoded(scheduler.environment),
            security=security(settings["credentials"]),
        ),
        services={
            name: skein.Service(
                **_container(shape, f"{name}.log", log_limit), instances=0, allow_failures=True
            )
            for name, shape in groups.items()
        },
    )


def encoded(environment: Mapping[str, str]) -> dict[str, str]:
    text = base64.b64encode(json.dumps(dict(environment)).encode()).decode()
    return {_keeper.ENVIRONMENT_VARIABLE: text}


def security(credentials: Mapping[str, str]) -> Any:
    return skein.Security(
        cert_bytes=credentials["certificate"].encode(), key_bytes=credentials["key"].encode()
    )


def _container(shape: Shape, log: str, log_limit: int) -> dict[str, Any]:
    settings = shape.settings
    return {
        "resources": skein.Resources(settings["memory_mb"], settings["vcores"], settings["gpus"]),
        "files": {
            name: skein.File.from_dict(dict(file)) for name, file in settings["files"].items()
        },
        "script": _script(shape, log, log_limit),
    }


def _script(shape: Shape, log: str, log_limit: int) -> str:
    """The files ride in the script, which skein keeps in the user's private staging directory."""
    settings = shape.settings
    spec = {
        "files": {
            name: base64.b64encode(content).decode() for name, content in shape.files.items()
        },
        "script": shape.script,
        "log": log,
        "log_limit": log_limit,
    }
    program = f"{_KEEPER}main({spec!a})"
    python = shlex.quote(settings["python"])
    return f"{settings['setup']}\nexec {python} - <<'KEEPER'\n{program}\nKEEPER\n"


def _file(name: str, given: Any) -> dict[str, Any]:
    try:
        if isinstance(given, str | Path):
            given = {"source": str(given)}
        if isinstance(given, Mapping):
            source = str(given.get("source", "")).strip()
            source = str(Path(source).expanduser()) if source.startswith("~") else source
            given = skein.File.from_dict({**given, "source": source})
        file: dict[str, Any] = given.to_dict()
    except (AttributeError, TypeError, ValueError) as error:
        raise PermanentError(f"localize_files[{name!r}] is not a file: {error}") from None
    path = file["source"].removeprefix("file://")
    if path != file["source"] and not Path(path).is_file():
        raise PermanentError(f"localize_files[{name!r}]: the gateway's machine has no file {path}.")
    return file
