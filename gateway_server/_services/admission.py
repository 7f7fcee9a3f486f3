"""Turns what a user asks for into a spec, through the admin's options, handler and caps."""

import asyncio
import copy
from collections.abc import Callable, Container, Mapping
from dataclasses import replace
from typing import Any

from .._engines import Engines
from .._errors import Forbidden, Invalid, Refusal, Unavailable
from .._model import DEFAULT_ENGINE, DEFAULT_GROUP, Blueprint, ConfiguredBackend
from .._text import listed, shown, suggestion
from ..backends import BackendError, ClusterConfig, PermanentError, Role
from ..models import User
from ..options import Options, Select
from .offers import Offers, merged
from .specs import cluster_spec, driver_spec


class Admission:
    def __init__(
        self,
        backends: Mapping[str, ConfiguredBackend],
        engines: Engines,
        worker_limit: int,
        drained: Callable[[], Container[str]] = tuple,
    ) -> None:
        self._drained = drained
        self._backends = backends
        self._engines = engines
        self._offers = Offers()
        self._worker_limit = worker_limit
        self._has_several = len(backends) > 1
        self._any = Select("backend", list(backends))

    async def describe(self, user: User, backend: str | None = None) -> list[dict[str, Any]]:
        """The option fields of one backend or, with none named, of all that the user may use."""
        names = self._open_to(user) if backend is None else [self._checked(user, backend)]
        offers, refusals = {}, []
        for name in names:
            try:
                offers[name] = await self._offers.options(self._backends[name], user)
            except Refusal as refusal:
                refusals.append(refusal)
        if not offers:
            raise refusals[0]
        choice = [Options(Select("backend", list(offers), label="Backend"))] * self._has_several
        return list(merged([*choice, *offers.values()]).values())

    async def without_untouched(self, user: User, given: dict[str, Any]) -> dict[str, Any]:
        """For a client that sends the whole merged form back.

        What its user left untouched may be another backend's default or field, and is no choice.
        """
        if not (self._has_several and "backend" in given):
            return given
        form = {field["field"]: field["default"] for field in await self.describe(user)}
        if given.keys() != form.keys():
            return given
        return {name: v for name, v in given.items() if v != form[name] or name == "backend"}

    async def admit(
        self,
        user: User,
        given: Mapping[str, Any],
        groups: Mapping[str, Mapping[str, Any]] | None = None,
        engine: str = DEFAULT_ENGINE,
        engine_arguments: Mapping[str, Any] | None = None,
        *,
        is_for_job: bool = False,
    ) -> Blueprint:
        """A group's options are laid over the cluster's, and pass the same checks and handler."""
        engine = engine.strip().lower()
        configured = self._backend_for(user, given, engine)
        plugin = self._engines[engine]
        arguments = self._engines.cluster_arguments(plugin, engine_arguments or {})
        if len(groups or ()) > 1 and not plugin.takes_several_groups:
            raise Invalid(f"A {plugin.title} cluster has one group of workers.")
        values, config = await self._values_and_config(configured, user, given)
        configs = {
            name: await self._group_config(configured, user, name, given, own)
            for name, own in (groups or {}).items()
        } or {DEFAULT_GROUP: config}
        spec = cluster_spec(config, self._worker_limit, configs)
        spec = plugin.admit_cluster(spec, config, arguments, is_for_job=is_for_job)
        settings = await _backend_settings(configured, config, user, Role.SCHEDULER)
        members = {}
        for name, own in configs.items():
            found = await _backend_settings(configured, _laid_over(config, own), user, Role.WORKER)
            members[name] = replace(spec.groups[name], settings=found)
        spec = replace(spec, scheduler=replace(spec.scheduler, settings=settings), groups=members)
        chosen = {"backend": configured.name} if self._has_several else {}
        return Blueprint(configured.name, engine, chosen | values, spec)

    async def split_driver_options(
        self, user: User, given: Mapping[str, Any], engine: str
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """The cluster's, and the driver's by the names of the options that they stand for."""
        configured = self._backend_for(user, given, engine.strip().lower())
        known, others, own = await self._option_names(configured, user), dict(given), {}
        for name in (name for name in given if name.startswith("driver_") and name not in known):
            plain = name.removeprefix("driver_")
            if not (twins := [twin for twin in (f"worker_{plain}", plain) if twin in known]):
                raise Invalid(
                    f"{shown(name)} needs the option {shown(f'worker_{plain}')} or {shown(plain)}. "
                    f"The options are: {listed(known)}."
                )
            own[twins[0]] = others.pop(name)
        return others, own

    async def admit_driver(
        self, user: User, cluster: Blueprint, own: Mapping[str, Any]
    ) -> Blueprint:
        """A driver is like its scheduler, but for what is chosen for it as for a worker."""
        configured = self._backend_for(user, {"backend": cluster.backend}, cluster.engine)
        known = await self._option_names(configured, user)
        given = {name: value for name, value in cluster.options.items() if name in known}
        try:
            _, plain = await self._values_and_config(configured, user, given)
            _, config = await self._values_and_config(configured, user, {**given, **own})
        except Invalid as error:
            raise Invalid(f"For the driver: {error}") from None
        for name in (
            name for name in configured.cluster_setting_names if name.startswith("worker_")
        ):
            twin, value = name.replace("worker", "scheduler", 1), getattr(config, name)
            if config.has_trait(twin) and (name in own or value != getattr(plain, name)):
                setattr(config, twin, value)
        spec = driver_spec(config)
        try:
            settings = await _backend_settings(configured, config, user, Role.SCHEDULER)
        except Invalid as error:
            raise Invalid(f"For the driver, which is placed like a scheduler: {error}") from None
        spec = replace(spec, scheduler=replace(spec.scheduler, settings=settings))
        return Blueprint(configured.name, cluster.engine, {}, spec)

    def _backend_for(self, user: User, given: Mapping[str, Any], engine: str) -> ConfiguredBackend:
        # With one backend, an admin's own option may be called `backend`.
        if self._has_several and "backend" in given:
            names = [self._checked(user, given["backend"])]
        else:
            names = self._open_to(user)
        backends = [self._backends[name] for name in names]
        for configured in backends:
            if engine in configured.backend.engines:
                return configured.for_engine(engine)
        offered = dict.fromkeys(name for one in backends for name in one.backend.engines)
        raise Invalid(f"engine takes one of {listed(offered)} here, not {shown(engine)}.")

    async def _values_and_config(
        self, configured: ConfiguredBackend, user: User, given: Mapping[str, Any]
    ) -> tuple[dict[str, Any], ClusterConfig]:
        def complete(offer: Options) -> dict[str, Any]:
            self._check_names(configured, offer, given)
            return offer._complete(given)

        return await self._offers.values_and_config(configured, user, complete)

    async def _option_names(self, configured: ConfiguredBackend, user: User) -> list[str]:
        return [field.field for field in (await self._offers.options(configured, user)).fields]

    async def _group_config(
        self,
        configured: ConfiguredBackend,
        user: User,
        name: str,
        given: Mapping[str, Any],
        own: Mapping[str, Any],
    ) -> ClusterConfig:
        if self._has_several and "backend" in own:
            raise Invalid("All groups of a cluster are on one backend. Choose it for the cluster.")
        try:
            return (await self._values_and_config(configured, user, {**given, **own}))[1]
        except Invalid as error:
            raise Invalid(f"In the group {name!r}: {error}") from None

    def _open_to(self, user: User) -> list[str]:
        names = [name for name, configured in self._backends.items() if configured.is_open_to(user)]
        names.sort(key=self._drained().__contains__)  # The first is the default.
        return names or [self._checked(user, self._any.default)]

    def _checked(self, user: User, backend: object) -> str:
        try:
            configured = self._backends[self._any._checked(backend)]
        except ValueError as error:
            raise Invalid(str(error)) from None
        if not configured.is_open_to(user):
            groups = listed(configured.backend.allowed_groups)
            raise Forbidden(f"The backend {configured.name!r} is for these groups only: {groups}.")
        return configured.name

    def _check_names(
        self, configured: ConfiguredBackend, offer: Options, given: Mapping[str, Any]
    ) -> None:
        known = [field.field for field in offer.fields]
        for name in (name for name in given if name not in known):
            if name == "backend":
                self._any._checked(given[name])
                continue
            where = f" on the backend {configured.name!r}" if self._has_several else ""
            if name in ("workers", "n_workers"):
                hint = " The number of workers is no option; in Python, it is n_workers."
            elif known:
                hint = f"{suggestion(name, known)} The options are: {listed(known)}."
            else:
                hint = " Its admin offers none, through builtin_options or cluster_options."
            raise Invalid(f"There is no option {shown(name)}{where}.{hint}")


def _laid_over(cluster: ClusterConfig, group: ClusterConfig) -> ClusterConfig:
    """A copy of the cluster's, so that what its backend has noted there holds for the group."""
    if group is cluster:
        return cluster
    result = copy.copy(cluster)
    for name, trait in cluster.traits(config=True).items():
        value = getattr(group, name)
        if trait.metadata.get("whole_cluster") and value != getattr(cluster, name):
            raise Invalid(f"A worker group cannot have another {name} than its cluster.")
        setattr(result, name, value)
    return result


async def _backend_settings(
    configured: ConfiguredBackend, config: ClusterConfig, user: User, role: Role
) -> dict[str, Any]:
    try:
        async with asyncio.timeout(configured.backend.call_timeout):
            return dict(await configured.backend.validate(config, user, role))
    except PermanentError as error:
        raise Invalid(str(error)) from None
    except (BackendError, TimeoutError) as error:
        raise Unavailable(f"The backend {configured.name!r} cannot be asked now. {error}") from None
