"""The methods of `Gateway` that submit and find jobs."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping
from typing import Any, Literal, cast

from gateway_agent.job.ending import MOST_ITEMS

from .._api import ApiClient
from .._clusters.request import WorkerGroups
from .._errors import GatewayRequestError
from .._job_reports import JobReport
from .._jobs.job import Job
from .._jobs.job_map import JobMap, handle_for
from .._jobs.uploads import Paths
from .._modes import ModeT, blocking_or_async
from .._software import SoftwareSource
from .._transport.window import Since, Window
from .cluster_handle import ClusterHandle
from .job_arguments import Files, JobArguments, Jobs, Names, Program
from .job_drafts import Draft, draft_of


class JobMethods(ApiClient[ModeT]):
    @blocking_or_async
    def submit_job(
        self,
        program: Program,
        args: Iterable[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        *,
        id: str | None = None,
        title: str | None = None,
        files: Files = (),
        py_files: Paths = (),
        software: SoftwareSource | None = None,
        environment: Mapping[str, Any] | None = None,
        secrets: Names | Mapping[str, str] | None = None,
        secret_files: Names | Mapping[str, str] | None = None,
        outputs: Paths | None = None,
        outputs_of: Jobs | Mapping[str, Job | str] | None = None,
        parameters: Mapping[str, Any] | None = None,
        after: Jobs = (),
        run_if: str | None = None,
        notify: Names | None = None,
        notify_on: Names | None = None,
        cluster: ClusterHandle | str | Literal[False] | None = None,
        cluster_options: Mapping[str, Any] | None = None,
        n_workers: int | None = None,
        max_workers: int | None = None,
        worker_groups: WorkerGroups | None = None,
        priority: int | None = None,
        tags: Mapping[str, str] | None = None,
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
    ) -> Job[ModeT]:
        """Submit a job, without waiting for it to run.

        Files are read and a callable is pickled during this call, so later changes to them do not
        reach the job. Times are seconds, or text such as `"2 hours"`.

        Args:
            program: A callable, a command as a list of words, or the path of a script, a
                notebook, a pipeline, a jar or a SparkApplication manifest.
            args: The program's arguments. A `Job` among them is waited for, and replaced by its
                result.
            kwargs: A callable's keyword arguments, which may hold a `Job` too.
            id: The job's id. If you already have a job with this id, you get that job, and
                nothing runs again. By default a random one.
            title: What lists show. By default the program's name.
            files: Files or directories to put in the program's working directory, or a mapping
                from their names there to paths or bytes. Up to 32 MiB are read at once. The rest
                is sent from disk, and must not change until the job has been submitted. A `Job`
                among them is as in `outputs_of`.
            py_files: Modules, directories or zip files that both the program and the workers can
                import.
            software: Packages for the program and the job's own cluster, as for `new_cluster`. A
                script also gets those of its PEP 723 header, unless this is `[]`.
            environment: Environment variables for the program. If the admin offers the option
                `environment`, the job's own cluster gets them too. If its workers will not have
                them, you get a `GatewayWarning`.
            secrets: The names of secrets, each of which the program and the job's own cluster get
                as the variable of that name. Or a mapping from variables to names. A group's
                secret is written `"GROUP/NAME"`.
            secret_files: The same, but each becomes a file, and its variable holds the path.
            outputs: Files, directories or patterns in the working directory, which are kept when
                the program ends, also after a failure. `Job.download` fetches them.
            outputs_of: Jobs, or their ids, to wait for. Their outputs are put in the working
                directory or, with a mapping, in the directories that are its keys.
            parameters: For a notebook: values that replace those of its cell with the tag
                `parameters`.
            after: Jobs, or their ids, that must be done before this one starts.
            run_if: `"failed"` runs this job only if one of those that it waits for has failed, and
                `"always"` however they have ended. By default `"done"`.
            notify: Mail addresses and webhooks' URLs, to tell when the job has failed.
            notify_on: The outcomes to tell of instead: any of `"done"`, `"failed"` and
                `"stopped"`, or `"always"`.
            cluster: A cluster that exists, or its name or alias, or False for none. By default
                each attempt gets a new cluster, which stops when the attempt ends.
            cluster_options: The options of the job's own cluster, as for `new_cluster`.
            n_workers: How many workers that cluster has. By default 1, or 0 with `max_workers`.
            max_workers: Let that cluster adapt between `n_workers` and this many.
            worker_groups: That cluster's kinds of workers, as for `new_cluster`.
            tags: Up to 10 values by name, such as `{"project": "apollo"}`, by which usage is split
                and budgets are kept. Letter case does not count.
            priority: Among your own jobs that wait for room, the highest goes first. From -1000 to
                1000, and by default 0.
            time_limit: How long each run of the program may take. By default there is no limit.
            retries: How many times to try again after the program has failed. By default 0.
            retry_interval: The pause before such a retry. By default 5 seconds.
            submit_retries: How many times to try again after the cluster or the driver has failed
                to start. By default 0.
            submit_retry_interval: The pause before such a retry. By default 5 seconds.
            engine: `"dask"` or `"spark"`. By default Dask, unless you give something that only
                Spark takes.
            main_class: For Spark: the main class of a jar.
            jars: For Spark: jars that the program needs, as paths or URLs.
            spark_conf: For Spark: its settings by name.
            lenient: Skip, with a warning each, a manifest's fields that cannot be honoured.
            **options: Single cluster options. The driver is the process that runs the program:
                you can set `driver_memory` if your admin lets you set `worker_memory`, within
                the same limits, and so too for cores and GPUs.

        Returns:
            The job. If the gateway is asynchronous, await it.

        Raises:
            GatewayRequestError: An argument or option is not valid, a file cannot be read or is
                too large, or the callable cannot be pickled.
            ClusterNotFoundError: There is no such `cluster`.
            QuotaError: The job could never fit a quota, or you hold as many jobs or as much
                storage as one user may.
        """
        given = JobArguments(
            program,
            args,
            kwargs,
            id=id,
            title=title,
            files=files,
            py_files=py_files,
            software=software,
            environment=environment,
            secrets=secrets,
            secret_files=secret_files,
            outputs=outputs,
            outputs_of=outputs_of,
            parameters=parameters,
            after=after,
            run_if=run_if,
            notify=notify,
            notify_on=notify_on,
            cluster=cluster,
            cluster_options=cluster_options,
            n_workers=n_workers,
            max_workers=max_workers,
            worker_groups=worker_groups,
            priority=priority,
            tags=tags,
            time_limit=time_limit,
            retries=retries,
            retry_interval=retry_interval,
            submit_retries=submit_retries,
            submit_retry_interval=submit_retry_interval,
            engine=engine,
            main_class=main_class,
            jars=jars,
            spark_conf=spark_conf,
            lenient=lenient,
            options=options,
        )
        return self._run(self._submit, given, draft_of(given))

    @blocking_or_async
    def map_jobs(
        self,
        program: Program,
        items: Iterable[Any] | Job,
        args: Iterable[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        *,
        max_running: int | None = None,
        **keywords: Any,
    ) -> JobMap[ModeT]:
        """Submit one job that runs a program once for each of up to 10,000 items.

        Unlike any other job, a map has no cluster unless you ask for workers or give `cluster`.
        `time_limit`, `retries` and `outputs` hold for each item.

        Args:
            program: As for `submit_job`. A callable gets its item as the first argument, and a
                script or command as the last. A notebook takes a mapping as its parameters.
            items: Any objects for a callable, and else what JSON can hold. Or a `Job`, whose
                result is the list of items.
            args: The arguments that all items share.
            kwargs: A callable's keyword arguments.
            max_running: How many items may run at once. By default 10.
            **keywords: Those of `submit_job`.

        Returns:
            The map. If the gateway is asynchronous, await it.

        Raises:
            GatewayError: Any error of `submit_job`.
        """
        keywords |= {"args": args, "kwargs": kwargs}
        given = JobArguments.of(program, keywords, map=map_fields(items, max_running))
        return cast("JobMap[ModeT]", self._run(self._submit, given, draft_of(given)))

    async def _submit(self, given: JobArguments, draft: Draft) -> Job[ModeT]:
        await given.check_spelling(self._api, ["max_running"] if given.map else [])
        if "schedule" in (body := await draft.body(self._api)):
            raise GatewayRequestError("That manifest has a schedule. Give it to create_schedule.")
        with draft.explaining_refusals():
            return handle_for(self, await self._api.jobs.submit(body))

    @blocking_or_async
    def get_job(self, id: str, *, owner: str | None = None) -> Job[ModeT]:
        """Find a job, which may have been submitted by another program or have ended.

        Args:
            id: The job's id. Letter case does not count.
            owner: For admins: the user whose job it is.

        Returns:
            The job. If the gateway is asynchronous, await it.

        Raises:
            JobNotFoundError: There is no such job.
            GatewayAuthError: You named another user and are not an admin.
        """

        async def fetch() -> Job[ModeT]:
            return handle_for(self, await self._api.jobs.get(id, owner))

        return self._run(fetch)

    @blocking_or_async
    def list_jobs(
        self,
        status: str | Iterable[str] | None = None,
        *,
        scope: str = "mine",
        owner: str | None = None,
        limit: int | None = None,
        since: Since | None = None,
    ) -> list[JobReport]:
        """List jobs.

        Args:
            status: One `JobStatus` or its name, or several. By default all.
            scope: `"mine"` or, for admins, `"all"`.
            owner: For admins: list this user's jobs.
            limit: List only this many, the newest.
            since: List only the jobs submitted from then on: a `datetime`, a `date`, how long
                ago as a `timedelta`, or text such as `"2027-01-31"`, `"yesterday"` or `"7d"`.

        Returns:
            A report for each job, oldest first. If the gateway is asynchronous, await it.

        Raises:
            GatewayRequestError: A status, the scope, `limit` or `since` is not valid.
            GatewayAuthError: You asked for other users' jobs and are not an admin.
        """
        names = status if isinstance(status, str | None) else ",".join(status)
        return self._run(self._api.jobs.list, names or None, scope, owner, Window.of(limit, since))


def map_fields(items: Iterable[Any] | Job, max_running: int | None) -> dict[str, Any]:
    if isinstance(items, Job):
        return {"result_of": items.id, "max_running": max_running}
    if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
        raise GatewayRequestError(f"items takes a list or a Job, not a {type(items).__name__}.")
    if len(listed := list(itertools.islice(items, MOST_ITEMS + 1))) > MOST_ITEMS:
        raise GatewayRequestError(f"A map has up to {MOST_ITEMS:,} items. Put several in each.")
    return {"items": listed, "max_running": max_running}
