"""What the members of all engines have in common: the launcher, certificates and the agent."""

import functools
import importlib.util
import io
import json
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypedDict

from gateway_agent.digest import agent_digest
from gateway_agent.early import EARLY_VARIABLE
from gateway_agent.join.messages import Invitation
from gateway_agent.messages import LinkSettings

from .._model import JOINED, ApiAddress, Cluster, MemberRecord, MemberSpec
from .._tls import GATEWAY_NAME, KeyPair
from ..backends import Shape

# The package has another name there, since the cluster may have some version of it installed.
_ARCHIVE_MAIN = """\
import importlib, sys
importlib.import_module("cluster_gateway_agent." + sys.argv.pop(1)).main()
"""


@functools.cache
def _sources(package: str) -> dict[str, bytes]:
    """Return a package's modules by their paths, without running it."""
    spec = importlib.util.find_spec(package)
    if not (spec and spec.submodule_search_locations):
        raise ImportError(f"There is no package {package!r}")
    root = Path(next(iter(spec.submodule_search_locations)))
    return {str(path.relative_to(root)): path.read_bytes() for path in root.rglob("*.py")}


AGENT_SOURCES, AGENT_DIGEST = _sources("gateway_agent"), agent_digest()


@dataclass(frozen=True, slots=True)
class Variables:
    """An engine's variables for a member. The launcher fills in `{placeholders}` where it runs."""

    defaults: Mapping[str, str] = field(default_factory=dict)
    """The backend's and the user's environment replace these."""
    overrides: Mapping[str, str] = field(default_factory=dict)
    """These replace the backend's and the user's."""


_NO_VARIABLES = Variables()


class HeadStart(TypedDict):
    """What to add to a worker's command, so that it can load before its scheduler is there.

    The command must then call `with_scheduler` of the agent's `early` itself.
    """

    arguments: Sequence[str]
    environment: Mapping[str, str]
    """Those of these that are not set are added, and named in `CLUSTER_GATEWAY_LENT`."""


class AgentArchive:
    """`gateway_agent` as one archive, whose modules need only the standard library to start."""

    def __init__(self, more_packages: Mapping[str, str]) -> None:
        """`more_packages` are importable names, by the names that they get inside the agent."""
        self.archive = _archive(tuple(more_packages.items()))

    def shape(
        self,
        cluster: Cluster,
        group: str | None,
        identity: KeyPair,
        module: str,
        files: Mapping[str, bytes],
        variables: Variables = _NO_VARIABLES,
    ) -> Shape:
        """Return the shape of a member that runs `main()` of one of the agent's modules.

        The member is a worker of `group` or, for None, the scheduler. It gets `files` too.
        """
        spec = cluster.spec.member(group)
        arguments = ["{python}", "{files}/agent.zip", module, "{host}", "{scratch}"]
        own = member_files(cluster, spec, identity, variables, (), arguments)
        own |= {"agent.zip": self.archive, **files}
        return Shape(spec.resources, own, "launcher.py", spec.settings)


def member_environment(cluster: Cluster, member: MemberRecord) -> dict[str, str]:
    """Return the variables that differ from one member to the next, and so are in no shape."""
    environment = {"CLUSTER_GATEWAY_CLUSTER": cluster.name, "CLUSTER_GATEWAY_MEMBER": member.name}
    has_software = cluster.software and not (cluster.software.is_empty or cluster.builds)
    if has_software or member.backend == JOINED:
        environment["CLUSTER_GATEWAY_HAS_SOFTWARE"] = "1"
    if not member.is_primary:
        environment |= scheduler_variables(cluster) or {EARLY_VARIABLE: "1"}
    return environment


def scheduler_variables(cluster: Cluster) -> dict[str, str] | None:
    """Return the variables by which a worker finds its scheduler, once its address is known."""
    if not (cluster.scheduler_host and cluster.peer_port):
        return None
    ports = cluster.endpoints.items()
    return {
        "CLUSTER_GATEWAY_SCHEDULER_HOST": cluster.scheduler_host,
        "CLUSTER_GATEWAY_SCHEDULER_PORT": str(cluster.peer_port),
        **{f"CLUSTER_GATEWAY_PORT_{name.upper()}": str(port) for name, port in ports},
    }


def join_script(invitation: Invitation) -> str:
    source = AGENT_SOURCES["join/script.py"].decode()
    call = f'if __name__ == "__main__":\n    main({invitation!a})'
    return f"#!/usr/bin/env python3\n{source}\n\n{call}\n"


def link_files(cluster: Cluster, api: ApiAddress) -> dict[str, bytes]:
    """Return the file with which a primary member reaches the gateway."""
    return {"agent.json": link_settings(cluster, api, cluster.credentials.agent_token)}


def link_settings(cluster: Cluster, api: ApiAddress, token: str) -> bytes:
    return json.dumps(link_to(api, token, cluster.name, cluster.spec.orphan_timeout)).encode()


def link_to(api: ApiAddress, token: str, cluster: str, orphan_timeout: float) -> LinkSettings:
    return {
        "urls": api.urls,
        "cluster": cluster,
        "orphan_timeout": orphan_timeout,
        "token": token,
        "ca": api.ca,
        "server_name": GATEWAY_NAME,
        "proxy": api.proxy,
        "trusted": None,
    }


def member_files(
    cluster: Cluster,
    spec: MemberSpec,
    identity: KeyPair,
    variables: Variables,
    command: Sequence[str],
    arguments: Sequence[str],
    extra_arguments: Sequence[str] = (),
    head_start: HeadStart | None = None,
) -> dict[str, bytes]:
    """Return the launcher, what it is to run, and the member's certificates and secrets.

    The launcher fills in the placeholders of `arguments`. It takes the other two as they are.
    """
    environment, overrides, secret_files = dict(spec.environment), dict(variables.overrides), {}
    for secret in cluster.secrets:
        if secret.use and secret.use.as_file:
            secret_files[name := f"secret-{secret.use.variable}"] = secret.value
            overrides[secret.use.variable] = f"{{files}}/{name}"
        elif secret.use:
            environment[secret.use.variable] = secret.value.decode(errors="surrogateescape")
    manifest = {
        "command": command,
        "arguments": arguments,
        "requested": {
            "memory": spec.resources.memory,
            "cores": spec.threads * spec.processes,
            "processes": spec.processes,
        },
        "extra_arguments": extra_arguments,
        "defaults": {"PYTHONUNBUFFERED": "1", **variables.defaults},
        "environment": environment,
        "overrides": overrides,
        "head_start": head_start,
        "agent": AGENT_DIGEST,
    }
    return {
        "launcher.py": AGENT_SOURCES["launcher.py"],
        "launch.json": json.dumps(manifest).encode(),
        "ca.pem": cluster.credentials.ca.encode(),
        "cert.pem": identity.certificate.encode(),
        "key.pem": identity.key.encode(),
        **secret_files,
    }


@functools.cache
def _archive(more_packages: tuple[tuple[str, str], ...]) -> bytes:
    sources = dict(AGENT_SOURCES)
    for name, package in more_packages:
        sources |= {f"{name}/{path}": source for path, source in _sources(package).items()}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("__main__.py", _ARCHIVE_MAIN)
        for path, source in sources.items():
            archive.writestr(f"cluster_gateway_agent/{path}", source)
    return buffer.getvalue()
