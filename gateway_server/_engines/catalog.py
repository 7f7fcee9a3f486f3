"""The engines that a gateway knows, and the questions that concern all of them."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from .._errors import Invalid, Unavailable
from .._model import DEFAULT_ENGINE, ApiAddress, Cluster, Job, MemberSpec, Program
from .._text import listed, shown, suggestion
from ..backends import Shape, TemporaryError
from .base import Engine, Parser


class Engines:
    def __init__(self, engines: Iterable[Engine]) -> None:
        self._by_name = {engine.name: engine for engine in engines}

    def __getitem__(self, name: str) -> Engine:
        """A record may name an engine that was removed, or that only another replica has yet."""
        return self._by_name.get(name, _REMOVED)

    def __iter__(self) -> Iterator[Engine]:
        return iter(self._by_name.values())

    def add_missing(self, others: "Engines") -> None:
        self._by_name |= {one.name: one for one in others if one.name not in self._by_name}

    def cluster_arguments(self, engine: Engine, given: Mapping[str, Any]) -> dict[str, Any]:
        """Parse what a user gives a new cluster of `engine`, or raise `Invalid`."""
        for name in given:
            if name in engine.cluster_arguments:
                continue
            if owner := next((one for one in self if name in one.cluster_arguments), None):
                raise Invalid(f"{name} is for a cluster whose engine is {owner.name}.")
        return _parsed(engine, engine.cluster_arguments, given)

    def job_arguments(self, engine: Engine, program: Program) -> dict[str, Any]:
        """Parse what a user gives a job of `engine`, or raise `Invalid`."""
        for what, owners in self._engine_specific_parts(program):
            if engine not in owners:
                raise Invalid(
                    f"{what} is for {owners[0].title}, but this job's engine is {engine.name}."
                )
        return _parsed(engine, engine.job_arguments, program.engine_arguments)

    def implied_by(self, program: Program) -> str | None:
        """Return the name of the engine that a program's arguments or kind of script ask for."""
        return next((owners[0].name for _, owners in self._engine_specific_parts(program)), None)

    @property
    def script_suffixes(self) -> tuple[str, ...]:
        """The suffixes of the scripts that some engine runs without a `#!` line."""
        return (
            ".py",
            ".ipynb",
            *dict.fromkeys(suffix for one in self for suffix in one.script_kinds),
        )

    def warning_for(self, name: str, script: bytes) -> str | None:
        """For a script that gets the default engine, say so if it seems to need another."""
        for engine in self:
            if not (package := engine.python_package) or engine.name == DEFAULT_ENGINE:
                continue
            imports = rf"(?m)^[ \t]{{0,40}}(import|from) {re.escape(package)}\b"
            if re.search(imports.encode(), script):
                return (
                    f"{name} uses {package}, but its cluster is {self[DEFAULT_ENGINE].title}'s. "
                    f"Choose the engine {engine.name}."
                )
        return None

    def _engine_specific_parts(self, program: Program) -> Iterator[tuple[str, list[Engine]]]:
        """Yield each part of a program that only some engines take, in words, with those."""
        for name in program.engine_arguments:
            if owners := [engine for engine in self if name in engine.job_arguments]:
                yield name, owners
        script = (program.script or "").lower()
        for suffix in filter(script.endswith, self.script_suffixes):
            if owners := [engine for engine in self if suffix in engine.script_kinds]:
                yield owners[0].script_kinds[suffix], owners


def _parsed(
    engine: Engine, parsers: Mapping[str, Parser], given: Mapping[str, Any]
) -> dict[str, Any]:
    arguments = {}
    for name, value in given.items():
        if name not in parsers:
            known = f"It takes: {listed(parsers)}." if parsers else "It takes none."
            raise Invalid(
                f"{engine.title} has no argument {shown(name)}.{suggestion(name, parsers)} {known}"
            )
        try:
            arguments[name] = parsers[name](value)
        except ValueError as error:
            raise Invalid(f"{name} {error}.") from None
    return arguments


class _RemovedEngine(Engine):
    """Stands in for an engine that is no longer configured, so that its clusters run on."""

    name = title = "removed"

    def scheduler_shape(self, cluster: Cluster, api: ApiAddress) -> Shape:
        raise _not_configured(cluster)

    def worker_shape(self, cluster: Cluster, group: str) -> Shape:
        raise _not_configured(cluster)

    def driver_shape(self, run: Cluster, api: ApiAddress) -> Shape:
        raise _not_configured(run)

    def driver_orders(self, job: Job, cluster: Cluster, driver: MemberSpec) -> dict[str, Any]:
        raise Unavailable(str(_not_configured(cluster)))


def _not_configured(cluster: Cluster) -> TemporaryError:
    message = f"The engine {cluster.engine} is no longer in the gateway's configuration."
    return TemporaryError(message, "engine_removed")


_REMOVED = _RemovedEngine()
