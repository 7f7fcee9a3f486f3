"""Describes, pickles and unpickles the objects of whichever client is installed.

It runs in a process of any version, and so may use only what the oldest release's client has.
"""

import dataclasses
import enum
import inspect
import json
import pickle
import sys
from pathlib import Path

import click
import cloudpickle
import distributed

import gateway_client
from gateway_client import BasicAuth, Gateway, GatewayCluster, JobError, TokenAuth
from gateway_client._cli import main

SPECIAL_METHODS = {"__init__", "__enter__", "__exit__", "__aenter__", "__aexit__", "__await__"}


def surface():
    """Return a description of each public name, and of each command and flag."""
    found = dict(_commands("gateway", main))
    for name in gateway_client.__all__:
        found[name] = "exported"
        if inspect.isclass(cls := getattr(gateway_client, name)):
            found |= {f"{name}.{part}": what for part, what in _members(cls)}
    return found


def _members(cls):
    for base in cls.__mro__:
        if base.__name__ in gateway_client.__all__ or base.__module__ == "builtins":
            yield f"<{base.__name__}>", "base"
    if issubclass(cls, enum.Enum):
        yield from ((member.name, member.value) for member in cls)
        return
    if dataclasses.is_dataclass(cls):
        yield from ((f.name, "field") for f in dataclasses.fields(cls) if f.name[0] != "_")
    for name in dir(cls):
        member = getattr(cls, name, None)
        if name.startswith("_") and name not in SPECIAL_METHODS:
            continue
        if isinstance(member, property):
            yield name, "property"
            if member.fset:
                yield f"{name}=", "setter"
        elif inspect.isfunction(member) or inspect.ismethod(member):
            yield name, "async method" if inspect.iscoroutinefunction(member) else "method"
            yield from _parameters(name, member)


def _parameters(name, function):
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.kind is parameter.VAR_KEYWORD:
            yield f"{name}(**)", "any keywords"
        elif not parameter.name.startswith("_"):
            is_keyword_only = parameter.kind is parameter.KEYWORD_ONLY
            default = repr(parameter.default).partition(" at 0x")[0]  # Addresses differ.
            yield (
                f"{name}({parameter.name})",
                {
                    "kind": parameter.kind.name,
                    "position": None if is_keyword_only else position,
                    "default": "required" if parameter.default is parameter.empty else default,
                },
            )


def _commands(path, command):
    yield path, "command"
    arguments = [one for one in command.params if isinstance(one, click.Argument)]
    for position, argument in enumerate(arguments):
        yield f"{path} <{position}>", {"count": argument.nargs}
    for option in command.params:
        if isinstance(option, click.Option):
            for flag in option.opts + option.secondary_opts:
                yield f"{path} {flag}", {"is_flag": option.is_flag, "repeats": option.multiple}
    if isinstance(command, click.Group):
        for name in command.list_commands(None):
            yield from _commands(f"{path} {name}", command.commands[name])


def dump(directory, cluster_name):
    """Pickle one of each object, in the way that Dask and jobs do."""
    gateway = Gateway()
    job = gateway.submit_job(["false"], cluster=cluster_name)
    try:
        job.result(120)
    except JobError as raised:
        error = raised
    cluster = gateway.connect(cluster_name)
    data = {
        "security": (cluster.scheduler_address, cluster.security),
        "error": error,
        "cluster report": gateway.get_cluster(cluster_name),
        "job report": job.report(),
        "events": cluster.events(),
        "quotas": gateway.quotas(),
        "options": gateway.cluster_options(),
        "logins": [BasicAuth("alice", "hers"), TokenAuth("a token")],
    }
    handles = {"gateway": gateway, "job": job, "status": cluster.status, "class": GatewayCluster}
    for name, value in (data | handles).items():
        Path(directory, name).write_bytes(cloudpickle.dumps(value))


def use_data(directory, cluster_name):
    # This comes first, so that only the pickle can have taught Dask the address's scheme.
    address, security = _load(directory, "security")
    with distributed.Client(address, security=security) as client:
        assert client.run_on_scheduler(abs, -1) == 1
    error, report = _load(directory, "error"), _load(directory, "cluster report")
    assert isinstance(error, JobError) and error.reason.code == "program_failed"
    assert report.name == cluster_name and report.security.require_encryption
    assert _load(directory, "job report").attempts[0].exit_code == 1
    assert isinstance(_load(directory, "events")[0], gateway_client.Event)
    assert _load(directory, "quotas")[0].kind == "user"
    assert isinstance(_load(directory, "options"), gateway_client.Options)
    assert _load(directory, "logins")[1].authorization() == "Bearer a token"


def use_handles(directory, cluster_name):
    assert _load(directory, "gateway").connect(cluster_name).name == cluster_name
    assert _load(directory, "job").wait(60).status == "failed"
    assert _load(directory, "status") == "running"
    assert _load(directory, "class") is GatewayCluster


def _load(directory, name):
    return pickle.loads(Path(directory, name).read_bytes())


if __name__ == "__main__":
    result = globals()[sys.argv[1]](*sys.argv[2:])
    print(json.dumps({"code": gateway_client.__file__, "result": result}))
