from __future__ import annotations

import functools
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from .._api import Api
from .._clusters.request import WorkerGroups, create_request
from .._jobs.job import Job
from .._jobs.request import JobWish, job_ids
from .._jobs.uploads import AnyPath, Paths
from .._transport.background import background

if TYPE_CHECKING:
    from .cluster_handle import GatewayCluster


class GatewayJobs:
    """The half of `Gateway` that is for jobs."""

    def __init__(self, api: Api, asynchronous: bool) -> None:
        self._api = api
        self._asynchronous = asynchronous

    def submit_job(
        self,
        program: AnyPath | Sequence[Any] | Callable[..., Any],
        args: Iterable[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        *,
        id: str | None = None,
        title: str | None = None,
        files: Paths | Mapping[str, AnyPath | bytes] = (),
        py_files: Paths = (),
        environment: Mapping[str, Any] | None = None,
        after: Job | str | Iterable[Job | str] = (),
        cluster: GatewayCluster | str | None = None,
        cluster_options: Mapping[str, Any] | None = None,
        n_workers: int | None = None,
        max_workers: int | None = None,
        worker_groups: WorkerGroups | None = None,
        time_limit: float | str | None = None,
        retries: int | None = None,
        retry_interval: float | str | None = None,
        submit_retries: int | None = None,
        submit_retry_interval: float | str | None = None,
        engine: str | None = None,
        main_class: str | None = None,
        jars: Paths = (),
        spark_conf: Mapping[str, Any] | None = None,
        lenient: bool = False,
        **options: Any,
    ) -> Any:
        """Submit a job and return its `Job` at once. Other keywords are cluster options.

        program: a callable, a command as a list, or the path of a script, jar or manifest.
        args, kwargs: a `Job` among them is waited for, and stands for its result.
        id: if you have a job of this id, you get that one, and nothing runs again.
        title: what lists show in place of the program's name.
        files: files or directories for the program's working directory, or a mapping by name.
        py_files: modules or archives that workers can import too.
        environment: for the program and, if the admin offers that option, its own cluster.
        after: jobs that must be done first.
        cluster: one that exists. By default each attempt gets a new one, with one worker.
        max_workers: adapt between `n_workers` and this.
        time_limit: for each run of the program.
        retries: how often to try again after the program has failed.
        submit_retries: the same, after its cluster or driver has failed to start.
        lenient: leave out, with warnings, the fields of a manifest that cannot be honoured.
        driver_cores, driver_memory and so on: for the driver, what `worker_cores` is for a worker.
        """
        cluster = cluster if isinstance(cluster, str | None) else str(cluster.name)
        wish = JobWish(program, args, kwargs, files, py_files, jars, spark_conf)
        wish.add(create_request(cluster_options or {}, options, n_workers, worker_groups))
        wish.add(
            {
                "id": id,
                "title": title,
                "environment": environment,
                "after": job_ids(after),
                "cluster": cluster,
                "max_workers": max_workers,
                "time_limit": time_limit,
                "retries": retries,
                "retry_interval": retry_interval,
                "submit_retries": submit_retries,
                "submit_retry_interval": submit_retry_interval,
                "engine": engine,
                "main_class": main_class,
            }
        )

        async def submit() -> Job:
            report = await self._api.jobs.submit(await wish.request(self._api, not lenient))
            return Job(self, report.id, report.owner)

        return self._run(submit)

    def get_job(self, id: str, *, owner: str | None = None) -> Any:
        """The `Job` of this id. Admins may name its owner."""

        async def fetch() -> Job:
            report = await self._api.jobs.get(id, owner)
            return Job(self, report.id, report.owner)

        return self._run(fetch)

    def list_jobs(
        self,
        status: str | Iterable[str] | None = None,
        *,
        scope: str = "mine",
        owner: str | None = None,
    ) -> Any:
        """A `JobReport` for each of your jobs. Admins may pass `scope="all"`, or `owner`."""
        names = status if isinstance(status, str | None) else ",".join(status)
        return self._run(self._api.jobs.list, names or None, scope, owner)

    def _run(self, work: Callable[..., Coroutine[Any, Any, Any]], *arguments: Any) -> Any:
        return background().run(
            functools.partial(work, *arguments), asynchronous=self._asynchronous
        )
