import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace

from .._model import ConfiguredBackend
from ..backends import (
    Handle,
    Launch,
    LogChunk,
    Member,
    MemberBackend,
    Observation,
    State,
    TemporaryError,
)

log = logging.getLogger(__name__)

_GONE = "Its backend is no longer in the gateway's configuration."


class BackendsWithStandIns(dict[str, ConfiguredBackend]):
    """Gives a stand-in for a backend that was removed, or that only another replica has yet."""

    def __init__(
        self, configured: Mapping[str, ConfiguredBackend], joined: ConfiguredBackend
    ) -> None:
        """`joined` is found by its name, but is not listed among the backends."""
        super().__init__(configured)
        self._joined = joined

    def renew(self, configured: Mapping[str, ConfiguredBackend]) -> None:
        """Take the backends of a reload. Their quotas hold for the stand-ins too."""
        quotas = next(iter(configured.values())).policy.quotas

        def with_quotas(one: ConfiguredBackend) -> ConfiguredBackend:
            return replace(one, policy=replace(one.policy, quotas=quotas))

        self.update({name: with_quotas(one) for name, one in self.items()}, **configured)
        self._joined = with_quotas(self._joined)

    def __missing__(self, name: str) -> ConfiguredBackend:
        if name == self._joined.name:
            return self._joined
        log.warning("The backend %r has clusters but is not configured. They are left alone.", name)
        first = next(iter(self.values()))
        self[name] = replace(first, name=name, backend=RemovedBackend(), pools=())
        return self[name]


class RemovedBackend(MemberBackend):
    """Stands in for a backend that clusters name but the config no longer has.

    It reports their members as unknown, so the clusters stay as they are until the backend returns.
    A stop ends only the record; what still runs is swept if the backend does return.
    """

    _given_up: frozenset[str] = frozenset()

    async def start_member(self, launch: Launch) -> Handle:
        raise TemporaryError(_GONE, "backend_removed")

    async def stop_member(self, member: Member) -> None:
        self._given_up |= {member.name}

    async def check_members(self, members: Sequence[Member]) -> Mapping[str, Observation]:
        return {
            m.name: Observation(State.ABSENT if m.name in self._given_up else State.UNKNOWN, _GONE)
            for m in members
        }

    async def read_log(self, member: Member, limit: int, cursor: str | None = None) -> LogChunk:
        return LogChunk(b"", "")
