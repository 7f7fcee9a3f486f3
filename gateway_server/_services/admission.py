"""Turns what a user asks for into a spec, through the admin's options, handler and caps."""

import itertools
from collections.abc import Callable, Container, Mapping
from dataclasses import replace
from typing import Any

from .._engines import Engine, Engines
from .._errors import Forbidden, Invalid, OlderReplica, Refusal, Unavailable
from .._model import DEFAULT_ENGINE, DEFAULT_GROUP, RELEASED_ENGINES, Blueprint, ConfiguredBackend
from .._text import listed, shown, suggestion
from ..backends import ClusterConfig, Role
from ..models import User
from ..options import Options, Select
from .backend_settings import backend_settings, laid_over
from .group_backends import listed_backends, part_name, require_workable
from .offers import Offers, merged
from .specs import Part, cluster_spec, driver_spec


class Admission:
    def __init__(
        self,
        backends: Mapping[str, ConfiguredBackend],
        engines: Engines,
        worker_limit: int,
        drained: Callable[[], Container[str]] = tuple,
        has_older_replica: Callable[[], bool] = lambda: False,
    ) -> None:
        self._drained = drained
        self._has_older_replica = has_older_replica
        self._backends = backends
        self._engines = engines
        self._offers = Offers()
        self._worker_limit = worker_limit
        self._has_several_backends = len(backends) > 1
        self._backend_option = Select("backend", list(backends))

    async def describe(self, user: User, backend: str | None = None) -> list[dict[str, Any]]:
        """Return the option fields of one backend or, by default, of all that the user may use."""
        names = self._open_to(user) if backend is None else [self._permitted_backend(user, backend)]
        offers, refusals = {}, []
        for name in names:
            try:
                offers[name] = await self._offers.options(self._backends[name], user)
            except Refusal as refusal:
                refusals.append(refusal)
        if not offers:
            raise refusals[0]
        forms = list(offers.values())
        if self._has_several_backends:
            forms.insert(0, Options(Select("backend", list(offers), label="Backend")))
        return list(merged(forms).values())

    async def without_untouched(self, user: User, given: dict[str, Any]) -> dict[str, Any]:
        """Drop the defaults from the options of a client that sends the whole merged form back.

        A field that its user left untouched may belong to another backend, or hold that one's
        default, so it must not count as a choice.
        """
        if not (self._has_several_backends and "backend" in given):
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
        engine_name: str = DEFAULT_ENGINE,
        engine_arguments: Mapping[str, Any] | None = None,
        *,
        is_for_job: bool = False,
    ) -> Blueprint:
        """Return the blueprint of a cluster with the options `given`, or raise a `Refusal`.

        A group's options are laid over the cluster's, and pass its backend's checks and handler.
        """
        engine_name = engine_name.strip().lower()
        configured = self._backend_for(user, given, engine_name)
        engine = self._engines[engine_name]
        if engine.name not in RELEASED_ENGINES and self._has_older_replica():
            raise OlderReplica(f"{engine.title} needs all of the gateway's replicas upgraded.")
        arguments = self._engines.cluster_arguments(engine, engine_arguments or {})
        if len(groups or ()) > 1 and not engine.takes_several_groups:
            raise Invalid(f"A {engine.title} cluster has one group of workers.")
        values, config = await self._values_and_config(configured, user, given)
        parts: dict[str, Part] = {}
        left_out: list[str] = []
        for name, own in (groups or {}).items():
            try:
                parts |= await self._parts(configured, engine, user, name, given, own, left_out)
            except Invalid as error:
                raise Invalid(f"In the group {name!r}: {error}") from None
        parts = parts or {DEFAULT_GROUP: Part(config)}
        spec = cluster_spec(config, self._worker_limit, parts)
        spec = replace(spec, dials_out=configured.backend.dial_out)
        if (spec.dials_out or spec.guest_caps) and self._has_older_replica():
            raise OlderReplica(
                "A cluster that dials out, or has several backends, needs all of the gateway's "
                "replicas upgraded."
            )
        spec = engine.admit_cluster(spec, config, arguments, is_for_job=is_for_job)
        settings = await backend_settings(configured, config, user, Role.SCHEDULER)
        members = {}
        for name, part in parts.items():
            if (found := part.guest_settings) is None:
                whole = laid_over(config, part.config)
                found = await backend_settings(configured, whole, user, Role.WORKER)
            members[name] = replace(spec.groups[name], settings=found)
        spec = replace(spec, scheduler=replace(spec.scheduler, settings=settings), groups=members)
        chosen = {"backend": configured.name} if self._has_several_backends else {}
        return Blueprint(
            configured.name, engine.name, chosen | values, spec, " ".join(left_out) or None
        )

    async def admit_on(self, user: User, backend: str, given: Mapping[str, Any]) -> Blueprint:
        """Like `admit`, for a Dask cluster on this backend, whoever may use that."""
        allowed = self._backends[backend].latest.allowed_groups
        if not self._backends[backend].is_open_to(user):
            user = User(user.name, [*user.groups, allowed[0]])
        return await self.admit(
            user, {**given, "backend": backend} if self._has_several_backends else given
        )

    async def split_driver_options(
        self, user: User, given: Mapping[str, Any], engine: str
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return a job's options for its cluster, and those for its driver.

        `driver_memory` is checked as the option `worker_memory` or else `memory`, so it is returned
        under that name.
        """
        configured = self._backend_for(user, given, engine.strip().lower())
        known, others, own = await self._option_names(configured, user), dict(given), {}
        for name in given:
            if name in known or not name.startswith("driver_"):
                continue
            plain = name.removeprefix("driver_")
            if not (offered := [one for one in (f"worker_{plain}", plain) if one in known]):
                raise Invalid(
                    f"{shown(name)} needs the option {shown(f'worker_{plain}')} or {shown(plain)}. "
                    f"The options are: {listed(known)}."
                )
            own[offered[0]] = others.pop(name)
        return others, own

    async def admit_driver(
        self, user: User, cluster: Blueprint, own: Mapping[str, Any]
    ) -> Blueprint:
        """Return the blueprint of a job's driver, which by default is like its cluster's scheduler.

        The driver's `own` options pass the handler as a worker's would. Each worker setting that
        they change then replaces the scheduler setting of the same name.
        """
        configured = self._backend_for(user, {"backend": cluster.backend}, cluster.engine)
        known = await self._option_names(configured, user)
        given = {name: value for name, value in cluster.options.items() if name in known}
        try:
            _, plain = await self._values_and_config(configured, user, given)
            _, config = await self._values_and_config(configured, user, {**given, **own})
        except Invalid as error:
            raise Invalid(f"For the driver: {error}") from None
        for name in configured.cluster_setting_names:
            for_scheduler = name.replace("worker", "scheduler", 1)
            if not (name.startswith("worker_") and config.has_trait(for_scheduler)):
                continue
            if name in own or getattr(config, name) != getattr(plain, name):
                setattr(config, for_scheduler, getattr(config, name))
        spec = driver_spec(config)
        try:
            settings = await backend_settings(configured, config, user, Role.SCHEDULER)
        except Invalid as error:
            raise Invalid(f"For the driver, which is placed like a scheduler: {error}") from None
        spec = replace(spec, scheduler=replace(spec.scheduler, settings=settings))
        return Blueprint(configured.name, cluster.engine, {}, spec)

    def require_access(self, user: User, backend: str) -> None:
        """For what was admitted earlier, raise unless the user may still use its backend."""
        self._permitted_backend(user, backend)

    def _backend_for(self, user: User, given: Mapping[str, Any], engine: str) -> ConfiguredBackend:
        """Return the chosen backend or else the first with the engine, with its settings for it."""
        # With one backend, an admin's own option may be called `backend`.
        if self._has_several_backends and "backend" in given:
            names = [self._permitted_backend(user, given["backend"])]
        else:
            names = self._open_to(user)
        backends = [self._backends[name] for name in names]
        for configured in backends:
            if engine in configured.latest.engines:
                return configured.for_engine(engine)
        offered = dict.fromkeys(name for one in backends for name in one.latest.engines)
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

    async def _parts(
        self,
        home: ConfiguredBackend,
        engine: Engine,
        user: User,
        group: str,
        given: Mapping[str, Any],
        own: Mapping[str, Any],
        left_out: list[str],
    ) -> dict[str, Part]:
        """Return a group's part for each of its backends.

        One that cannot be asked must not fail a group that has others. `left_out` gets the warning.
        """
        if not (self._has_several_backends and "backend" in own):
            return {group: Part((await self._values_and_config(home, user, {**given, **own}))[1])}
        names = listed_backends(own["backend"])
        backends = [self._backend_for(user, {"backend": name}, engine.name) for name in names]
        require_workable(engine, home, backends)
        offered = {one.name: await self._option_names(one, user) for one in backends}
        # Each backend takes the options that it offers. The first refuses one that none offers.
        unknown = own.keys() - {"backend", *itertools.chain(*offered.values())}
        parts: dict[str, Part] = {}
        for one in backends:
            wanted, settings = {*offered[one.name], *unknown}, None
            chosen = {name: value for name, value in {**given, **own}.items() if name in wanted}
            try:
                _, config = await self._values_and_config(one, user, chosen)
                if one.name != home.name:
                    settings = await backend_settings(one, config, user, Role.WORKER)
            except Invalid as error:
                raise Invalid(f"For the backend {one.name!r}: {error}") from None
            except Unavailable as error:
                if one is backends[-1] and not parts:
                    raise
                left_out.append(f"The group {group!r} goes without {one.name!r}. {error}")
                continue
            parts[part_name(group, len(parts))] = Part(
                config,
                backend=None if one.name == home.name else one.name,
                network=None if one.network == home.network else one.network,
                overflow_of=group if parts else None,
                guest_settings=settings,
            )
        return parts

    def _open_to(self, user: User) -> list[str]:
        """Return the backends that the user may use, the default first. Raises if there is none."""
        names = [name for name, configured in self._backends.items() if configured.is_open_to(user)]
        drained = self._drained()
        names.sort(key=lambda name: name in drained)
        return names or [self._permitted_backend(user, self._backend_option.default)]

    def _permitted_backend(self, user: User, backend: object) -> str:
        try:
            configured = self._backends[self._backend_option.validate(backend)]
        except ValueError as error:
            raise Invalid(str(error)) from None
        if not configured.is_open_to(user):
            groups = listed(configured.latest.allowed_groups)
            raise Forbidden(f"The backend {configured.name!r} is for these groups only: {groups}.")
        return configured.name

    def _check_names(
        self, configured: ConfiguredBackend, offer: Options, given: Mapping[str, Any]
    ) -> None:
        known = [field.field for field in offer.fields]
        for name in given:
            if name in known:
                continue
            if name == "backend":
                self._backend_option.validate(given[name])
                continue
            where = f" on the backend {configured.name!r}" if self._has_several_backends else ""
            if name in ("workers", "n_workers"):
                hint = " The number of workers is no option; in Python, it is n_workers."
            elif known:
                hint = f"{suggestion(name, known)} The options are: {listed(known)}."
            else:
                hint = " Its admin offers none, through builtin_options or cluster_options."
            raise Invalid(f"There is no option {shown(name)}{where}.{hint}")
