"""What members have in common, whichever their engine, and a job's driver."""

import functools
import io
import json
import zipfile
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path

from .._model import ApiAddress, Cluster, MemberSpec
from .._tls import GATEWAY_NAME, KeyPair
from ..backends import Shape

_AGENT = Path(str(files("gateway_agent")))
AGENT_SOURCES = {str(path.relative_to(_AGENT)): path.read_bytes() for path in _AGENT.rglob("*.py")}

# The launcher fills in the {placeholders} where the member runs.
_DEFAULTS = {
    "PYTHONUNBUFFERED": "1",
    "DASK_TEMPORARY_DIRECTORY": "{scratch}",
    # A worker's HTTP port cannot be turned off and has no login, so it serves nothing.
    "DASK_DISTRIBUTED__WORKER__HTTP__ROUTES": "[]",
}
_TLS = {
    "DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION": "True",
    "DASK_DISTRIBUTED__COMM__TLS__CA_FILE": "{files}/ca.pem",
    # Every role, so that a task can open a client of its own.
    **{
        f"DASK_DISTRIBUTED__COMM__TLS__{role}__{part}": f"{{files}}/{part.lower()}.pem"
        for role in ("SCHEDULER", "WORKER", "CLIENT")
        for part in ("CERT", "KEY")
    },
}
# The package has another name there, since the cluster may have some version of it installed.
_ARCHIVE_MAIN = """\
import importlib, sys
importlib.import_module("cluster_gateway_agent." + sys.argv.pop(1)).main()
"""


def member_environment(cluster: Cluster, member: str) -> dict[str, str]:
    """What differs from one member to the next."""
    environment = {"CLUSTER_GATEWAY_CLUSTER": cluster.name, "CLUSTER_GATEWAY_MEMBER": member}
    if member != cluster.scheduler_name:
        port = cluster.peer_port or cluster.scheduler_port
        environment["CLUSTER_GATEWAY_SCHEDULER_HOST"] = str(cluster.scheduler_host)
        environment["CLUSTER_GATEWAY_SCHEDULER_PORT"] = str(port)
    return environment


def driver_shape(run: Cluster, api: ApiAddress) -> Shape:
    """It fetches its orders from the gateway, since few backends could carry a job's files."""
    link = {"agent.json": link_settings(run, api)}
    return agent_shape(run, None, run.credentials.client, "job.driver", link)


def agent_shape(
    cluster: Cluster, group: str | None, identity: KeyPair, module: str, more: Mapping[str, bytes]
) -> Shape:
    """A member that runs a module of the agent, which needs only the standard library."""
    spec = cluster.spec.member(group)
    arguments = ["{python}", "{files}/agent.zip", module, "{host}", "{scratch}"]
    own = member_files(cluster, spec, identity, (), arguments) | {"agent.zip": _archive(), **more}
    return Shape(spec.resources, own, "launcher.py", spec.settings)


def link_settings(cluster: Cluster, api: ApiAddress) -> bytes:
    settings = {
        "urls": api.urls,
        "cluster": cluster.name,
        "orphan_timeout": cluster.spec.orphan_timeout,
        "token": cluster.credentials.agent_token,
        "ca": api.ca,
        "server_name": GATEWAY_NAME,
    }
    return json.dumps(settings).encode()


def member_files(
    cluster: Cluster,
    spec: MemberSpec,
    identity: KeyPair,
    command: Sequence[str],
    arguments: list[str],
    extra_arguments: Sequence[str] = (),
) -> dict[str, bytes]:
    manifest = {
        "command": command,
        "arguments": arguments,
        "requested": {
            "memory": spec.resources.memory,
            "cores": spec.threads * spec.processes,
            "processes": spec.processes,
        },
        "extra_arguments": extra_arguments,
        "defaults": _DEFAULTS,
        "environment": spec.environment,
        "overrides": _TLS,
    }
    return {
        "launcher.py": AGENT_SOURCES["launcher.py"],
        "launch.json": json.dumps(manifest).encode(),
        "ca.pem": cluster.credentials.ca.encode(),
        "cert.pem": identity.certificate.encode(),
        "key.pem": identity.key.encode(),
    }


@functools.cache
def _archive() -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("__main__.py", _ARCHIVE_MAIN)
        for name, source in AGENT_SOURCES.items():
            archive.writestr(f"cluster_gateway_agent/{name}", source)
    return buffer.getvalue()
