"""Turns a request into the jobs that would be stored, through the admin's options and limits."""

import secrets
import time
from collections.abc import Collection, Mapping
from dataclasses import replace

from .._engines import Engines
from .._errors import Forbidden, Invalid, NoJob, OlderReplica, OverQuota, Refusal
from .._model import (
    DEFAULT_ENGINE,
    Blueprint,
    Cluster,
    ClusterSpec,
    FleetView,
    Group,
    Items,
    Job,
    JobSpec,
    JobStatus,
    Members,
    OwnCluster,
    QuotaRules,
    Right,
    Step,
)
from .._registry import Registry
from .._text import counted, is_one_line, shown
from ..models import User
from .admission import Admission
from .cluster_requests import folded
from .clusters import Clusters
from .costs import Costs
from .job_requests import JobRequest
from .map_requests import admit_map
from .notifications import NotificationRules
from .pipeline_requests import step_requests
from .software_requests import SoftwareAdmission
from .specs import beside_driver
from .user_secrets import secret_values


class JobAdmission:
    def __init__(
        self,
        registry: Registry,
        engines: Engines,
        admission: Admission,
        software: SoftwareAdmission,
        clusters: Clusters,
        quotas: QuotaRules,
        notifications: NotificationRules,
        costs: Costs,
    ) -> None:
        self.costs = costs
        self._registry, self._engines = registry, engines
        self._admission, self._software, self._clusters = admission, software, clusters
        self._quotas, self._notifications = quotas, notifications

    async def admit(
        self, user: User, request: JobRequest, files: Collection[str], job_id: str, digest: str
    ) -> list[Job]:
        """Return the job, after its steps if it is a pipeline. `files` are the files' names."""
        if request.needs_upgraded_replicas and self._registry.replicas.has_older:
            raise OlderReplica("Such a job needs all of the gateway's replicas upgraded.")
        if not request.steps:
            after = {other: await self._key_of(user, other) for other in request.needed()}
            return [await self._job(user, replace(request, id=job_id), files, after, digest)]
        steps: dict[str, Job] = {}
        for name, step in step_requests(request, job_id).items():
            keys = {one.id: one.key for one in steps.values()}
            try:
                after = {other: keys[other] for other in step.needed()}
                tagged = replace(step, tags=request.tags | step.tags)
                steps[name] = await self._job(user, tagged, files, after, digest)
            except Refusal as refusal:
                refusal.args = (f"In the step {name!r}: {refusal}",)
                raise
            steps[name].pipeline = job_id
        return [*steps.values(), self._pipeline(replace(request, id=job_id), steps)]

    async def _key_of(self, user: User, job_id: str) -> str:
        if not (job := is_one_line(job_id) and await self._registry.jobs.by_id(user.name, job_id)):
            raise NoJob(f"There is no job {shown(job_id)}.")
        return job.key

    def _pipeline(self, request: JobRequest, steps: Mapping[str, Job]) -> Job:
        names, first = {job.id: name for name, job in steps.items()}, next(iter(steps.values()))
        graph = {
            name: Step(job.id, tuple(names[other] for other in job.after), job.spec.run_if)
            for name, job in steps.items()
        }
        spec = JobSpec(
            request.program,
            first.spec.driver,
            None,
            0,
            request.failed_runs,
            request.failed_submissions,
            steps=graph,
            tags=request.tags,
            subscription=self._notifications.subscription(request.notify, request.notify_on),
        )
        return Job(
            secrets.token_hex(16),
            first.owner,
            first.owner_groups,
            str(request.id),
            request.checked_title(),
            first.engine,
            first.digest,
            {job.id: job.key for job in steps.values()},
            spec,
            time.time(),
            steps=dict.fromkeys(names, JobStatus.WAITING),
        )

    async def _job(
        self,
        user: User,
        request: JobRequest,
        files: Collection[str],
        after: dict[str, str],
        digest: str,
    ) -> Job:
        if request.run_if and not after:
            raise Invalid("run_if needs jobs to wait for, as in after.")
        spec, caps = await self._spec(user, request, files)
        items: Items | None = None
        if request.map:
            map_spec, items = admit_map(request.map, spec, caps)
            spec = replace(spec, map=map_spec)
        return Job(
            secrets.token_hex(16),
            user.name,
            tuple(sorted(user.groups)),
            str(request.id),
            request.checked_title(),
            spec.driver.engine,
            digest,
            after,
            spec,
            time.time(),
            items=items,
        )

    async def _spec(
        self, user: User, request: JobRequest, files: Collection[str]
    ) -> tuple[JobSpec, ClusterSpec]:
        """Also return the spec of the job's cluster, or of the one that it could have had."""
        cluster: OwnCluster | str | None
        await self.costs.check_payer(user, request.tags)
        lasting = FleetView(alerts=self._registry.store.site.alerts)
        if request.without_cluster:
            driver, cluster_spec = await self._without_cluster(user, request)
            cluster = None
        elif request.cluster is None:
            driver, cluster = await self._with_own_cluster(user, request)
            cluster_spec = cluster.blueprint.spec
        else:
            driver, existing = await self._on_existing_cluster(user, request)
            cluster, cluster_spec = existing.name, existing.spec
            # Its workers may make room for the driver, but its scheduler never will.
            empty = {name: Group(name) for name in existing.groups}
            lasting.claims.note(replace(existing, groups=empty, members=Members()))
        engine, program = self._engines[driver.engine], request.checked_program()
        program = replace(program, engine_arguments=self._engines.job_arguments(engine, program))
        program = engine.admit_program(program, files, cluster_spec, driver.spec.scheduler)
        await secret_values(self._registry, user, request.own_cluster.secrets)
        spec = JobSpec(
            program,
            driver,
            cluster,
            request.time_limit,
            request.failed_runs,
            request.failed_submissions,
            await self._software.admit(user.name, request.own_cluster.software, engine.name),
            request.own_cluster.secrets,
            request.checked_outputs(),
            request.checked_outputs_of(),
            request.checked_parameters(),
            request.run_if or "done",
            subscription=self._notifications.subscription(request.notify, request.notify_on),
            priority=request.priority,
            tags=request.tags,
        )
        if both := program.environment.keys() & {use.variable for use in spec.secrets}:
            raise Invalid(f"{min(both)} is both in environment and a secret.")
        # What could fit later waits for its turn.
        if refusal := self._quotas.lasting_refusal(spec.claimant(user.name, user.groups), lasting):
            raise OverQuota(refusal)
        return spec, cluster_spec

    async def _without_cluster(
        self, user: User, request: JobRequest
    ) -> tuple[Blueprint, ClusterSpec]:
        engine = request.engine or self._engines.implied_by(request.program) or DEFAULT_ENGINE
        if _asks_for_workers(request) or folded(engine) != DEFAULT_ENGINE:
            raise Invalid("A job with no cluster has no workers, and nothing that needs an engine.")
        options, for_driver = await self._admission.split_driver_options(
            user, request.own_cluster.options, engine
        )
        like = await self._admission.admit(user, options, is_for_job=True)
        return await self._admission.admit_driver(user, like, for_driver), like.spec

    async def _with_own_cluster(
        self, user: User, request: JobRequest
    ) -> tuple[Blueprint, OwnCluster]:
        asked = request.own_cluster
        engine = request.engine or self._engines.implied_by(request.program) or DEFAULT_ENGINE
        options, for_driver = await self._admission.split_driver_options(
            user, asked.options, engine
        )
        groups = {name: group.options for name, group in asked.checked_groups().items()}
        cluster = await self._admission.admit(user, options, groups, engine, is_for_job=True)
        driver = await self._admission.admit_driver(user, cluster, for_driver)
        own = OwnCluster(beside_driver(cluster, driver), asked.counts(), request.max_workers)
        _check_counts(own)
        return driver, own

    async def _on_existing_cluster(
        self, user: User, request: JobRequest
    ) -> tuple[Blueprint, Cluster]:
        cluster = await self._clusters.get(user, str(request.cluster), Right.USE)
        if cluster.stop_reason:
            raise Invalid(f"The cluster is no longer running. {cluster.stop_reason.message}")
        if request.own_cluster.secrets and cluster.owner != user.name:
            raise Forbidden(
                f"A job on {cluster.owner}'s cluster gets no secrets, since they could read them."
            )
        asked, backend = request.own_cluster, {"backend": cluster.backend}
        options, for_driver = await self._admission.split_driver_options(
            user, backend | asked.options, cluster.engine
        )
        if (
            _asks_for_workers(request)
            or options != backend
            or folded(request.engine or cluster.engine) != cluster.engine
        ):
            raise Invalid(
                f"A job takes a cluster that exists as it is, with its workers and its engine "
                f"({cluster.engine}). Only driver_ options can be chosen."
            )
        like = Blueprint(cluster.backend, cluster.engine, cluster.options, cluster.spec)
        driver = await self._admission.admit_driver(user, like, for_driver)
        await self._clusters.credentials(user, cluster)
        return driver, cluster


def _asks_for_workers(request: JobRequest) -> bool:
    asked = request.own_cluster
    return bool(asked.workers or asked.groups or request.max_workers is not None)


def _check_counts(own: OwnCluster) -> None:
    """Nobody is there to read a warning, so a job gets all that it asks for or is refused."""
    first = next(iter(own.counts))
    if own.max_workers is not None and own.max_workers < own.counts[first]:
        least = shown(own.counts[first])
        raise Invalid(f"max_workers must not be less than the {least} to start with.")
    spec, beside = own.blueprint.spec, dict[str, int]()
    counts = own.counts | {first: own.max_workers or own.counts[first]}
    for group in own.in_order_of_choice:
        count = counts[group]
        if count > (room := spec.chain_room(group, beside)).workers:
            raise Invalid(
                f"Beside the driver, there is room for {counted(room.workers, 'worker')}, "
                f"not {shown(count)}: the cluster is capped at {room.cap}."
            )
        for part in spec.chain(group):
            beside[part] = min(count, max(spec.room(part, beside).workers, 0))
            count -= beside[part]
