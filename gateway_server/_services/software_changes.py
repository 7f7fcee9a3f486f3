"""Changes the software of a running cluster. Its agent then brings the members in line."""

import secrets
import time
from dataclasses import dataclass, replace

from .._engines import Engines
from .._errors import Conflict, OverQuota
from .._model import (
    Cluster,
    Contents,
    FleetView,
    QuotaRules,
    Right,
    Software,
    SoftwareRules,
    Status,
    claimant_of,
    minor_version,
    new_build,
)
from .._registry import Registry
from ..models import User
from .builders import allows_python
from .clusters import Clusters
from .line import join_line_if_need_be
from .software_requests import SoftwareAdmission, SoftwareRequest

_NEW_CLUSTER = "A running cluster cannot change that, so a new cluster is needed."


@dataclass(frozen=True, slots=True)
class SoftwareChange:
    cluster: Cluster
    build: Cluster | None = None
    """If there is one, nothing has changed yet, and the request is to be repeated after it."""


class SoftwareChanges:
    def __init__(
        self,
        registry: Registry,
        engines: Engines,
        clusters: Clusters,
        admission: SoftwareAdmission,
        quotas: QuotaRules,
        rules: SoftwareRules,
    ) -> None:
        self._builds, self._engines, self._clusters = registry.builds, engines, clusters
        self._admission, self._quotas, self._rules = admission, quotas, rules

    async def change(
        self, user: User, name: str, request: SoftwareRequest, *, wait_in_line: bool = False
    ) -> SoftwareChange:
        """Packages are built before the cluster gets them, so a build that fails harms nothing."""
        cluster = await self._clusters.get(user, name, Right.MANAGE)
        engine = self._engines[cluster.engine]
        if cluster.status is not Status.RUNNING:
            why = cluster.stop_reason.message if cluster.stop_reason else "It is still starting."
            raise Conflict(f"The cluster {cluster.name} is not running. {why}")
        if (asked := await self._admission.admit(user.name, request, cluster.engine)) is None:
            return SoftwareChange(cluster)
        if cluster.software_status.applied is None:
            raise Conflict(
                f"This {engine.title} cluster cannot change its software while it runs, "
                "so a new cluster is needed."
            )
        build = cluster.software_status.build
        if asked.packages and asked.packages != cluster.packages:
            python = cluster.versions.get("python", "")
            if not allows_python(asked.packages, python):
                raise Conflict(
                    f"The cluster has Python {python}, and the software needs "
                    f"{asked.packages.python}. {_NEW_CLUSTER}"
                )
            finished = await self._builds.finished(cluster.owner, cluster.backend, asked.packages)
            if not finished:
                return SoftwareChange(
                    cluster, await self._start_build(cluster, asked, wait_in_line)
                )
            _require_same_engine(cluster, finished[-1].contents)
            build = finished[-1].name

        def edit(draft: Cluster, _: FleetView) -> None:
            _apply(draft, asked, build, user.name)

        changed = await self._clusters.change(user, cluster.name, Right.MANAGE, edit)
        return SoftwareChange(changed.cluster)

    async def _start_build(
        self, cluster: Cluster, software: Software, wait_in_line: bool
    ) -> Cluster:
        new = new_build(secrets.token_hex(8), cluster, software, time.time())

        def admit(draft: Cluster, fleet: FleetView) -> None:
            claimant, alone = claimant_of(draft), FleetView()
            alone.claims.note(cluster)
            if spent := fleet.spent_budget(claimant.payer):
                raise OverQuota(spent)
            refusal = self._quotas.refusal(claimant, fleet)
            # A build must not wait for room that only its own cluster could give.
            if wait_in_line and not self._quotas.lasting_refusal(claimant, alone):
                join_line_if_need_be(draft, self._quotas, fleet)
            elif refusal:
                raise OverQuota(f"{refusal} Scale the cluster down while it is built.")

        if not (build := await self._builds.start(new, self._rules.max_running, admit)):
            raise OverQuota(f"A user may have {self._rules.max_running} builds under way at once.")
        return build


def _apply(cluster: Cluster, asked: Software, build: str | None, by: str) -> None:
    """A part that the request leaves out stays as it is."""
    if old := cluster.software:
        packages, code = asked.packages or old.packages, asked.code or old.code
        asked = replace(asked, packages=packages, code=code, revision=old.revision + 1)
    asked = replace(asked, is_on_trial=old is None or old.is_empty or old.is_on_trial)
    # After a problem the same software is sent again, so that the members try once more.
    if not asked.is_like(old) or cluster.software_status.problem:
        cluster.software = asked
        cluster.software_status = replace(cluster.software_status, build=build)
        cluster.note(time.time(), "software_changed", "The software was changed.", by=by)


def _require_same_engine(cluster: Cluster, build: Contents) -> None:
    versions = build.versions
    differences = [
        f"{name} {versions[name]} and the cluster {running}"
        for name, running in cluster.versions.items()
        if versions.get(name, running).partition("+")[0] != running.partition("+")[0]
    ]
    if minor_version(build.python) != minor_version(python := cluster.versions.get("python", "")):
        differences.insert(0, f"Python {build.python} and the cluster {python}")
    if differences:
        raise Conflict(f"The software has {'; '.join(differences)}. {_NEW_CLUSTER}")
