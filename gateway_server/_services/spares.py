"""Serves spares. Each holds a connection, over which it is told once what to become."""

import asyncio
import base64
import contextlib
import hmac
import itertools
from collections.abc import AsyncIterator, Callable, Mapping

from gateway_agent.warm.messages import Assignment

from .._engines import AGENT_DIGEST, Engines, launch_of, shape_of
from .._errors import NotFound, Unauthenticated, Unavailable
from .._model import Cluster, ConfiguredBackend, Phase, Spare, digest_of
from .._registry import Registry
from .._tasks import Tasks

_UNKNOWN = "This secret speaks for no spare of that name."


class Spares:
    def __init__(
        self, registry: Registry, backends: Mapping[str, ConfiguredBackend], engines: Engines
    ) -> None:
        self._registry, self._backends, self._engines = registry, backends, engines
        self._numbers, self._tasks = itertools.count(1), Tasks()

    @contextlib.asynccontextmanager
    async def linked(
        self, name: str, secret: str, instance: str, admit: Callable[[], None] = lambda: None
    ) -> AsyncIterator[None]:
        """Record the connection, unless `admit` raises.

        The secret is good only for the process that first shows it.
        """
        spares = self._registry.spares
        link = f"{self._registry.replicas.own_name}/{next(self._numbers)}"

        def is_its_secret(spare: Spare) -> bool:
            is_same = hmac.compare_digest(digest_of(secret), spare.secret_digest)
            return is_same and not spare.is_dismissed and spare.instance in (None, instance)

        def enter(draft: Spare) -> None:
            if not is_its_secret(draft):
                raise Unauthenticated(_UNKNOWN)
            draft.instance, draft.link = instance, link

        if not await spares.find_live(name, is_its_secret):
            raise Unauthenticated(_UNKNOWN)
        admit()
        try:
            await spares.update(name, enter)
            yield
        finally:
            self._tasks.spawn(f"note that {name} has gone", self._release(name, link))

    async def assignment(self, name: str) -> Assignment | None:
        """Wait until the backend has adopted the spare. Return None if it never will."""
        spares, clusters = self._registry.spares, self._registry.clusters

        def has_left_new(cluster: Cluster) -> bool:
            member = cluster.members.get(str(claimed.member))
            return member is None or member.phase is not Phase.NEW

        try:
            claimed = await spares.wait_for(name, lambda spare: not spare.is_free)
            if claimed.cluster is None:
                return None
            cluster = await clusters.wait_for(claimed.cluster, has_left_new)
        except NotFound:
            return None
        # A member that was started cold after all has dismissed its spare first.
        spare, member = spares.get_live(name), cluster.members.get(str(claimed.member))
        if spare is None or spare.is_dismissed or member is None or not member.is_starting:
            return None
        api = self._registry.api_address(self._backends[member.backend])
        launch = launch_of(
            cluster, member, shape_of(self._engines[cluster.engine], cluster, member, api)
        )
        files = launch.shape.files.items()
        return {
            "files": {file: base64.b64encode(content).decode() for file, content in files},
            "script": launch.shape.script,
            "environment": dict(launch.environment),
            "agent": AGENT_DIGEST,
        }

    async def close(self) -> None:
        await self._tasks.close()

    async def _release(self, name: str, link: str) -> None:
        def edit(draft: Spare) -> None:
            if draft.link == link:
                draft.link = None

        while (spare := self._registry.spares.get_live(name)) and spare.is_free:
            with contextlib.suppress(Unavailable, NotFound):
                return await self._registry.spares.update(name, edit)
            await asyncio.sleep(1)
        return None
