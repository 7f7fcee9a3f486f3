"""Has the replicas read their configs again, and tells admins how that went."""

import asyncio
import contextlib
import hmac
import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from .._errors import Damaged, Invalid, StartupError, Unavailable
from .._registry import AuditEntry, ConfigState, Registry
from .._text import storable
from ..models import User
from .permissions import require_admin

log = logging.getLogger(__name__)

_TIME_FOR_OTHERS, _LOOK_EVERY = 15, 0.1
# Replicas reload one after another, and Kubernetes takes a minute or two to update their files.
_MAY_DIFFER_FOR = 180
_OWN_SETTINGS = (
    *(".address", ".tcp_address", ".replica_address", ".tls_cert", ".tls_key", "['api_url']"),
    *(".api_url", ".state_directory", ".db_url", ".db_encrypt_keys", ".log_level"),
    ".reload_on_change",
)


class Loaded(NamedTuple):
    digests: Mapping[str, str]
    changed: list[str]
    needs_restart: list[str]


@dataclass(frozen=True, slots=True)
class ReplicaConfig:
    name: str
    host: str
    state: ConfigState | None
    """None for a replica of the first release, which cannot reload."""
    problem: str | None


class Reloads:
    def __init__(
        self, registry: Registry, digests: Mapping[str, str], load: Callable[[], Awaitable[Loaded]]
    ) -> None:
        """`load` puts the config in force, or raises `StartupError` and changes nothing."""
        self._registry, self._replicas, self._load = registry, registry.replicas, load
        self._one_at_a_time = asyncio.Lock()
        self._unaudited: list[AuditEntry] = []
        self._agreed_at, self._told = time.monotonic(), list[str]()
        self._state = ConfigState(self._keyed(digests), time.time(), request=self._newest().request)
        self._replicas.amend(config=self._state)

    async def reload_all(self, user: User) -> None:
        """The others are asked only if this replica's config is good."""
        require_admin(user, "reload the config")
        # A reload must not be left half done because its caller has gone.
        if problem := await asyncio.shield(self.reload("on request", user.name)):
            raise Invalid(f"Nothing was changed. {problem}")
        request = self._newest().request + 1
        self._publish(request=request, requested_by=user.name)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_TIME_FOR_OTHERS):
                while any(state.request < request for state in self._states()):  # noqa: ASYNC110
                    await asyncio.sleep(_LOOK_EVERY)

    async def reload(self, occasion: str, by: str | None = None) -> str | None:
        """Reload this replica alone. Return why its config was refused, if it was."""
        async with self._one_at_a_time:
            where = f"on {self._replicas.alive[self._replicas.own_name].host}, {occasion}"
            try:
                loaded, problem = await self._load(), None
            except StartupError as error:
                log.error("Kept the config as it was. %s", problem := storable(str(error)))
                self._publish(sealed_problem=self._registry.sealer.seal(problem.encode()).decode())
                message = f"Could not reload the config {where}. The gateway's log says why."
                self._unaudited.append(AuditEntry(by, "reload_refused", message))
            else:
                self._publish(
                    digests=self._keyed(loaded.digests),
                    loaded_at=time.time(),
                    changed=loaded.changed,
                    needs_restart=loaded.needs_restart,
                    sealed_problem=None,
                )
                message = f"Reloaded the config {where}. {_in_words(loaded)}"
                log.log(logging.WARNING if loaded.needs_restart else logging.INFO, "%s", message)
                self._unaudited.append(AuditEntry(by, "reloaded", storable(message)))
        with contextlib.suppress(Unavailable):  # `follow` tries again.
            await self._audit()
        return problem

    async def follow(self) -> None:
        """Do what another replica's admin has asked for, and warn of lasting differences."""
        if (newest := self._newest()).request > self._state.request:
            await self.reload("on request", newest.requested_by)
            self._publish(request=newest.request, requested_by=newest.requested_by)
        if not (differences := self.differences()):
            self._agreed_at, self._told = time.monotonic(), []
        elif differences != self._told and time.monotonic() > self._agreed_at + _MAY_DIFFER_FOR:
            self._told = differences
            log.warning("The replicas' configs differ in %s", ", ".join(differences))
        await self._audit()

    def configs(self, user: User) -> list[ReplicaConfig]:
        require_admin(user, "see the state of the config")
        return [
            ReplicaConfig(name, profile.host, profile.config, self._problem(profile.config))
            for name, profile in sorted(self._replicas.alive.items(), key=lambda one: one[1].host)
        ]

    def differences(self) -> list[str]:
        each = [state.digests for state in self._states()]
        names = sorted({name for digests in each for name in digests})
        return [f"c.{name}" for name in names if len({one.get(name) for one in each}) > 1]

    def _states(self) -> list[ConfigState]:
        return [profile.config for profile in self._replicas.alive.values() if profile.config]

    def _newest(self) -> ConfigState:
        return max(self._states(), key=lambda state: state.request, default=ConfigState({}, 0))

    def _publish(self, **changes: Any) -> None:
        self._state = replace(self._state, **changes)
        self._replicas.amend(config=self._state)

    def _keyed(self, digests: Mapping[str, str]) -> dict[str, str]:
        key = self._registry.identity.server.key.encode()
        return {
            name: hmac.digest(key, f"{name} {digest}".encode(), "sha256").hex()[:12]
            for name, digest in digests.items()
            if not name.endswith(_OWN_SETTINGS)
        }

    def _problem(self, state: ConfigState | None) -> str | None:
        if not (state and state.sealed_problem):
            return None
        try:
            return self._registry.sealer.open(state.sealed_problem.encode()).decode()
        except Damaged:
            return "Its log says why."

    async def _audit(self) -> None:
        while self._unaudited:
            entry = self._unaudited.pop(0)
            try:
                await self._registry.audit.add(entry)
            except Unavailable:
                self._unaudited.insert(0, entry)
                raise


def _in_words(loaded: Loaded) -> str:
    text = f"Changed: {', '.join(loaded.changed) or 'nothing'}."
    if loaded.needs_restart:
        text += f" Only a restart changes: {', '.join(loaded.needs_restart)}."
    return text
