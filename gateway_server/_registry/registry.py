import asyncio
import contextlib
import functools
import hashlib
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Literal

import sqlalchemy as sa

from .._errors import Unavailable
from .._model import ApiAddress, ConfiguredBackend, Drain, Spare
from .._tasks import Tasks
from .._tls import GatewayIdentity
from . import names, tables, usage
from .audit import Audit, AuditEntry
from .blobs import Blobs
from .builds import Builds
from .database import Database
from .failures import FailureCount, count_failures
from .job_data import JobData
from .job_outputs import JobOutputs
from .kinds.clusters import StoredClusters
from .kinds.jobs import StoredJobs
from .kinds.notifications import StoredNotifications
from .kinds.schedules import StoredSchedules
from .kinds.spares import StoredSpares
from .map_items import MapItems
from .replicas import HEARTBEAT_PERIOD, Profile, Replicas
from .saved_logs import SavedLogs
from .sealing import Sealer
from .store import Store, Transaction
from .tokens import TokenStore
from .upgrade import reseal, upgrade
from .use_histories import UseHistories
from .user_secrets import StoredSecrets

_LONGEST_UPGRADE = 600
_LEAVE_TIMEOUT = 2
_TIDY_EVERY = 2


class Registry:
    """All that the gateway stores, and this replica's membership among those that share it."""

    def __init__(
        self, database: Database, sealer: Sealer, gateway_id: str, identity: GatewayIdentity
    ) -> None:
        self.gateway_id = gateway_id
        self.identity = identity
        self.uptime = database.uptime
        self._database = database
        self.sealer = sealer
        self._tasks = Tasks()
        self.store = Store(database, gateway_id)
        self.clusters = StoredClusters(self.store, sealer)
        self.jobs = StoredJobs(self.store, sealer)
        self.builds = Builds(self.store, self.clusters)
        self.replicas = Replicas(database, gateway_id, self.clusters.notify_all)
        self.tokens = TokenStore(database)
        secret = identity.server.key.encode()
        self.blobs = Blobs(
            database, sealer, gateway_id, secret, lambda: not self.replicas.has_older
        )
        self.job_data = JobData(database, self.blobs.contents)
        self.job_outputs = JobOutputs(database, self.blobs.contents)
        self.map_items = MapItems(database, self.blobs.contents)
        self.schedules = StoredSchedules(self.store, sealer, self.blobs.contents)
        self.notifications = StoredNotifications(self.store, sealer)
        self.spares = StoredSpares(self.store, sealer)
        self.secrets = StoredSecrets(database, sealer)
        self.audit = Audit(database)
        self.use_histories = UseHistories(database)
        self.logs = SavedLogs(database, self.blobs.contents)

    @classmethod
    async def open(
        cls, database: Database, sealer: Sealer, if_new: str | None = None
    ) -> "Registry":
        """Migrate the database and take it over. It is closed if this fails."""
        try:
            upgrading = functools.partial(upgrade, sealer=sealer, if_new=if_new)
            return cls(database, sealer, *await database.write(upgrading, _LONGEST_UPGRADE))
        except BaseException:
            await database.close()
            raise

    async def join(self, profile: Profile) -> None:
        """Become one of the replicas, load the live records, and keep up with the others."""
        profile = replace(profile, keys=self.sealer.fingerprints)
        resealing = functools.partial(reseal, sealer=self.sealer)
        await self.replicas.join(profile, resealing, _LONGEST_UPGRADE)
        await self.refresh()
        announced = asyncio.Event()

        async def follow() -> None:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(HEARTBEAT_PERIOD):
                    await announced.wait()
            announced.clear()
            await self.refresh()

        async def tick() -> None:
            self.uptime.seconds()

        async def try_again() -> None:
            if self.uptime.is_halted:
                await self._try_writing()

        self._tasks.repeat("track uptime", self.uptime.TICK, tick)
        self._tasks.repeat("write to the database", self.uptime.TICK, try_again)
        self._tasks.repeat("catch up with the database", 0.001, follow)
        self._tasks.repeat("tidy the database", _TIDY_EVERY, self._database.tidy)
        if self._database.is_shared:
            listen = functools.partial(self._database.listen, announced.set)
            self._tasks.repeat("listen to the other replicas", HEARTBEAT_PERIOD, listen)
            self._tasks.repeat(
                "send this replica's heartbeat", HEARTBEAT_PERIOD, self.replicas.heartbeat
            )

    async def close(self) -> None:
        await self._tasks.close()
        await self.store.close()
        if self.replicas.alive:
            with contextlib.suppress(Unavailable, TimeoutError):
                await asyncio.wait_for(self.replicas.leave(), _LEAVE_TIMEOUT)
        await self._database.close()

    async def ping(self) -> None:
        """Raise `Unavailable` unless the database would take a new cluster."""
        await self._try_writing()
        await self.require_room()

    async def require_room(self) -> None:
        """Raise `NoRoom` if the database's disk is nearly full."""
        if not self._database.is_shared:  # Nothing is known of a server's disk.
            await self._database.read(self._database.require_room)

    async def _try_writing(self) -> None:
        # A full disk shows only to a write that changes something.
        rows = sa.true() if self.store.has_failed else sa.false()
        touch = tables.head.update().where(rows).values(sequence=tables.head.c.sequence + 1)
        await self._database.write(lambda connection: connection.execute(touch))
        self.store.has_failed = False

    async def refresh(self) -> None:
        """Afterwards, memory has all that any replica committed before the call."""
        await self.store.catch_up()

    def cache_key(self, owner: str) -> str:
        """Return the name of the owner's directory in a node's cache, which gateways may share."""
        return hashlib.sha256(f"{self.gateway_id} {owner}".encode()).hexdigest()[:20]

    def api_address(self, configured: ConfiguredBackend) -> ApiAddress:
        """Return how the members of that backend reach the gateway."""
        urls = self.replicas.urls(configured.name)
        return ApiAddress(urls, self.identity.ca, configured.backend.api_proxy or None)

    def ready_spares(self) -> list[Spare]:
        return [one for one in self.spares.cached.values() if one.is_ready(self.replicas.alive)]

    @property
    def drains(self) -> Mapping[str, Drain]:
        return self.store.site.drains

    async def set_drain(self, backend: str, drain: Drain | None, entry: AuditEntry) -> None:
        def edit(transaction: Transaction) -> None:
            if drain != (site := transaction.site).drains.get(backend):
                drains = {**site.drains, backend: drain}
                transaction.site = replace(site, drains={k: v for k, v in drains.items() if v})
                transaction.audit(entry)

        await self.store.write(edit)

    async def knows(self, kind: Literal["user", "group"], name: str) -> bool:
        """Return whether any record names this user, or a member of this group."""
        look = names.knows_user if kind == "user" else names.knows_group
        return await self._database.read(lambda connection: look(connection, name))

    async def usage(self, days: range, owner: str | None) -> usage.Ledger:
        prices = self.store.site.prices
        return await self._database.read(
            lambda connection: usage.load(connection, days, owner, time.time(), prices)
        )

    async def tags_used_today(self, owner: str) -> list[dict[str, str]]:
        today = int(time.time() // usage.DAY)
        return await self._database.read(lambda one: usage.tags_of_day(one, today, owner))

    async def failures(self, since: float) -> list[FailureCount]:
        return await self._database.read(lambda connection: count_failures(connection, since))
