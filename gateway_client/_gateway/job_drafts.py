"""A job, or a pipeline of them, between the reading of its files and the sending of its request."""

from __future__ import annotations

import contextlib
import os
import warnings
from collections.abc import Iterator, Mapping, Sized
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from .._api import Api
from .._clusters.request import create_request, with_software
from .._engines import SparkEngine
from .._errors import GatewayRequestError, GatewayWarning
from .._jobs.job import Job
from .._jobs.request import JobRequest, is_yaml, job_ids, merged
from .._jobs.uploads import local_path, same_content
from .._settings import seconds
from .._software import SoftwareChoice, SoftwareSource
from .job_arguments import Files, JobArguments, outputs_of

if TYPE_CHECKING:
    from .._jobs.pipeline_file import PipelineFile

_OF_A_PIPELINE = "id", "title", "tags", "notify", "notify_on"
_NOT_FOR_PIPELINES = "args", "kwargs", "after", "run_if", "outputs_of", "map"


class Draft:
    async def body(self, api: Api) -> dict[str, Any]:
        """Send the software, and return the request. A manifest may have added a `schedule`."""
        raise NotImplementedError

    def explaining_refusals(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()


def draft_of(given: JobArguments) -> Draft:
    """Read the files and pickle the callable, so that later changes do not reach the job."""
    if is_yaml(given.program):
        from .._jobs.pipeline_file import read_pipeline

        if pipeline := read_pipeline(local_path(given.program)):
            return _PipelineDraft(given, pipeline)
    return _JobDraft(given)


class _JobDraft(Draft):
    def __init__(self, given: JobArguments) -> None:
        self._given, self._choice = given, _software_choice(given.program, given.software)
        (files, sources), map_fields = _apart_from_jobs(given.files), dict(given.map or {})
        items = map_fields.pop("items", None) if callable(given.program) else None
        program = given.program, given.args, given.kwargs
        request = self._request = JobRequest(*program, files, given.py_files, given.jars, items)
        request.add(SparkEngine.job_fields(given.spark_conf or {}, request.urls))
        options = {**given.options, "engine": given.engine}
        sizes = given.n_workers, given.worker_groups
        request.add(create_request(given.cluster_options or {}, options, *sizes))
        durations = "time_limit", "retry_interval", "submit_retry_interval"
        plain = "id", "title", "environment", "max_workers", "retries", "submit_retries"
        request.add({name: seconds(name, getattr(given, name)) for name in durations})
        request.add({name: getattr(given, name) for name in (*plain, "main_class")})
        request.add({"after": job_ids(given.after), "cluster": _cluster(given)})
        request.add({"outputs_of": sources or None})
        if given.map is not None:
            request.add({"map": map_fields | ({} if items is None else {"count": len(items)})})

    async def body(self, api: Api) -> dict[str, Any]:
        given = self._given
        self._request.add(await given.later_fields(api))
        body = await self._request.body(api, not given.lenient) | {"software": self._choice}
        chosen = [*given.options, *(given.cluster_options or ())]
        if body.get("cluster") is False and (
            idle := [n for n in chosen if n.startswith("worker_")]
        ):
            meant = idle[0].replace("worker_", "driver_", 1)
            message = f"The job has no workers, so {idle[0]} does nothing. Use {meant}."
            warnings.warn(message, GatewayWarning, stacklevel=1)
        return await with_software(api, body)

    def explaining_refusals(self) -> contextlib.AbstractContextManager[None]:
        return self._request.explaining_refusals()


class _PipelineDraft(Draft):
    """The caller's keywords replace the file's for the pipeline, and are defaults for its steps."""

    def __init__(self, given: JobArguments, file: PipelineFile) -> None:
        if odd := [name for name in _NOT_FOR_PIPELINES if getattr(given, name)]:
            raise GatewayRequestError(f"A pipeline takes no {odd[0]}. Give that to its steps.")
        own = {name: getattr(given, name) or file.own.get(name) for name in _OF_A_PIPELINE}
        own["tags"] = {**file.own.get("tags", {}), **(given.tags or {})} or None
        self._own = JobArguments.of(given.program, own, is_from_python=False)
        self._places, self._steps = file.places, {}
        shared = {f.name: getattr(given, f.name) for f in fields(given) if f.name not in own}
        defaults = _laid_over(file.defaults, {"files": file.own.get("files")})
        defaults = _laid_over(defaults, shared | {"is_from_python": False})
        for name, step in file.steps.items():
            with self._blaming(name):
                self._steps[name] = _JobDraft(JobArguments(**_laid_over(defaults, step)))

    async def body(self, api: Api) -> dict[str, Any]:
        steps, files = {}, dict[str, Any]()
        for name, draft in self._steps.items():
            with self._blaming(name):
                steps[name] = await draft.body(api)
                if steps[name].pop("schedule", None):
                    raise GatewayRequestError("A step cannot have a schedule of its own.")
                steps[name].pop("id", None)
                for path, content in steps[name].pop("files").items():
                    if not same_content(files.setdefault(path, content), content):
                        raise GatewayRequestError(
                            f"Two of the pipeline's files are named {path!r}."
                        )
        own = {"id": self._own.id, "title": self._own.title, "files": files, "steps": steps}
        return merged(await self._own.later_fields(api), own)

    @contextlib.contextmanager
    def _blaming(self, step: str) -> Iterator[None]:
        try:
            yield
        except GatewayRequestError as error:
            raise GatewayRequestError(f"{self._places[step]}: {error}") from None


def _laid_over(base: Mapping[str, Any], more: Mapping[str, Any]) -> dict[str, Any]:
    """Lists and mappings are added to, but for `software`. Any other value replaces the old one."""
    keywords = dict(base)
    for name, value in more.items():
        if value is None or (name != "software" and isinstance(value, Sized) and not len(value)):
            continue
        old = keywords.get(name) if name != "software" else None
        if isinstance(old, Mapping) and isinstance(value, Mapping):
            value = {**old, **value}
        elif name in ("secrets", "secret_files", "files") and old:
            value = _by_name(name, old) | _by_name(name, value)
        elif isinstance(old, list | tuple) and isinstance(value, list | tuple):
            value = [*old, *value]
        keywords[name] = value
    return keywords


def _by_name(keyword: str, given: Any) -> dict[str, Any]:
    """Give secrets their variables, and files their names, so that a list and a mapping add up."""
    if isinstance(given, Mapping):
        return dict(given)
    several = [given] if isinstance(given, str | os.PathLike) else given
    if keyword == "files":
        return {local_path(one).resolve().name: one for one in several}
    return {str(one).rpartition("/")[2]: one for one in several}


def _apart_from_jobs(files: Files) -> tuple[Any, list[dict[str, str]]]:
    """Return the files, and the request's `outputs_of` for the jobs among them."""
    if isinstance(files, Mapping):
        jobs = {name: one for name, one in files.items() if isinstance(one, Job)}
        return {n: one for n, one in files.items() if n not in jobs}, outputs_of("files", jobs)
    several = [files] if isinstance(files, str | bytes | os.PathLike | Job) else list(files)
    paths = [one for one in several if not isinstance(one, Job)]
    return paths, outputs_of("files", [one for one in several if isinstance(one, Job)])


def _cluster(given: JobArguments) -> str | bool | None:
    if isinstance(given.cluster, str) or given.cluster is False:
        return given.cluster
    if isinstance(given.cluster, int | float):
        raise GatewayRequestError(
            "cluster takes a cluster, or False. By default a job has its own."
        )
    if given.cluster is not None:
        return str(given.cluster.name)
    asked = given.n_workers, given.max_workers, given.worker_groups, given.engine
    is_for_spark = given.main_class or given.jars or given.spark_conf or is_yaml(given.program)
    return False if given.map is not None and asked == (None,) * 4 and not is_for_spark else None


def _software_choice(
    program: object, software: SoftwareSource | SoftwareChoice | None
) -> SoftwareChoice:
    """The command passes a whole choice, since its `--software` can mean no option of the admin."""
    keywords = () if isinstance(software, SoftwareChoice) else ("software",)
    source = software.software if isinstance(software, SoftwareChoice) else software
    script, wants_header = None, source is None or bool(source)
    if wants_header and isinstance(program, str | os.PathLike) and local_path(program).is_file():
        script = local_path(program) if str(program).lower().endswith(".py") else None
    return SoftwareChoice(source, None, script, callable(program), keywords)
