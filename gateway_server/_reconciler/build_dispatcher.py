"""Holds each new cluster back until its packages have been built. It only writes records.

A held cluster has its room under the quotas already, and runs nothing. So its builder takes no
further room, and a quota that fits the cluster also fits its build.
"""

import asyncio
import logging
import secrets
import time
from collections.abc import Callable
from dataclasses import replace

from .._errors import Unavailable
from .._model import DONE, Cluster, Reason, new_build, progress_of
from .._registry import Registry

log = logging.getLogger(__name__)

_RETRY_AFTER = 1
_LEAST_PAUSE = 0.01
_NOT_NEEDED = Reason("build_cancelled", "No cluster waits for this build any more.")


class BuildDispatcher:
    def __init__(self, registry: Registry, most_running: int, term: int) -> None:
        self._clusters, self._builds = registry.clusters, registry.builds
        self._most_running, self._term = most_running, term
        self._watched: dict[str, None] = {}
        """The held clusters and the builds that are under way, oldest first."""
        self._woken = asyncio.Event()

    async def run(self) -> None:
        with self._clusters.listening(self._note_change):
            for name in self._clusters.cached:
                self._note_change(name)
            while True:
                await self._woken.wait()
                self._woken.clear()
                began = time.monotonic()
                try:
                    await self._pass()
                except Unavailable as error:
                    log.debug("Builds must wait: %s", error)
                    self._woken.set()
                    await asyncio.sleep(_RETRY_AFTER)
                # However many clusters are held, this leaves most of the time to other tasks.
                await asyncio.sleep(min(max(time.monotonic() - began, _LEAST_PAUSE), _RETRY_AFTER))

    def _note_change(self, name: str) -> None:
        cluster = self._clusters.get_live(name)
        if cluster and not cluster.stop_reason and (cluster.builds or _is_held(cluster)):
            self._watched[name] = None
            self._woken.set()
        elif self._watched:
            self._watched.pop(name, None)
            self._woken.set()  # A build may have ended, or lost the cluster that it is for.

    async def _pass(self) -> None:
        running = self._running_builds()
        for name in list(self._watched):
            cluster = self._clusters.get_live(name)
            if cluster and _is_held(cluster) and not self._lacks_slot(cluster, running):
                had_no_build = cluster.software_status.build is None
                await self._advance(cluster)
                running = self._running_builds() if had_no_build else running
        watched = list(filter(None, map(self._clusters.get_live, self._watched)))
        awaited = {one.software_status.build for one in watched if _is_held(one)}
        for build in watched:
            if build.builds and build.name not in awaited:
                asker = self._clusters.get_live(str(build.driver_of))
                if asker is None or asker.stop_reason:
                    await self._edit(build, lambda draft: draft.stop(time.time(), _NOT_NEEDED))

    def _running_builds(self) -> dict[str, list[str]]:
        """Return the digests of the builds that are under way, by owner."""
        running: dict[str, list[str]] = {}
        for build in filter(None, map(self._clusters.get_live, self._watched)):
            if build.builds:
                running.setdefault(build.owner, []).append(build.builds.digest)
        return running

    def _lacks_slot(self, cluster: Cluster, running: dict[str, list[str]]) -> bool:
        """This asks only memory, so that one user's many builds cost the others nothing."""
        status, digests = cluster.software_status, running.get(cluster.owner, [])
        if status.build or not status.waiting or len(digests) < self._most_running:
            return False
        return cluster.packages is not None and cluster.packages.digest not in digests

    async def _advance(self, cluster: Cluster) -> None:
        assert cluster.software and cluster.packages
        awaited = cluster.software_status.build
        build = await self._clusters.find(awaited) if awaited else None
        if build is None or build.stop_reason == _NOT_NEEDED:
            if finished := await self._builds.finished(
                cluster.owner, cluster.backend, cluster.packages
            ):
                return await self._release(cluster, finished[-1].name)
            new = new_build(secrets.token_hex(8), cluster, cluster.software, time.time())
            build = await self._builds.start(new, self._most_running, term=self._term)
        if build is None:
            why = f"It waits for your other builds, of which {self._most_running} may run at once."
            return await self._explain(cluster, None, why)
        if (reason := build.stop_reason) is None:
            if build.is_in_line:  # Another cluster has asked for it, and this one has room for it.
                await self._edit(build, lambda draft: setattr(draft, "is_in_line", False))
            return await self._explain(cluster, build.name, progress_of(build))
        if reason.code == DONE:
            return await self._release(cluster, build.name)
        message = f"Its software could not be built. {reason.message}"
        failure = Reason("build_failed", message, True, build.primary_id)
        return await self._edit(cluster, lambda draft: draft.stop(time.time(), failure))

    async def _release(self, cluster: Cluster, build: str) -> None:
        def release(draft: Cluster) -> None:
            draft.software_status = replace(draft.software_status, build=build, waiting=None)
            draft.is_held = False

        await self._edit(cluster, release)

    async def _explain(self, cluster: Cluster, build: str | None, why: str) -> None:
        def explain(draft: Cluster) -> None:
            if build and build != draft.software_status.build:
                draft.note(time.time(), "building", f"Waiting for the software's build {build}.")
            draft.software_status = status

        status = replace(cluster.software_status, build=build, waiting=why)
        if status != cluster.software_status:
            await self._edit(cluster, explain)

    async def _edit(self, cluster: Cluster, edit: Callable[[Cluster], None]) -> None:
        await self._clusters.update(cluster.name, edit, self._term)


def _is_held(cluster: Cluster) -> bool:
    """A job's run that has a cluster is held too, but for that cluster."""
    is_waiting = cluster.is_held and not (cluster.stop_reason or cluster.is_in_line)
    return is_waiting and not cluster.driver_of and cluster.packages is not None
