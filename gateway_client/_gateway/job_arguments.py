"""The keywords that `submit_job`, `map_jobs`, `create_schedule` and a pipeline's steps share."""

from __future__ import annotations

import difflib
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal, TypeAlias

from .._api import Api
from .._clusters.request import WorkerGroups, apart_from_options, names_or_mapping, tag_mapping
from .._errors import GatewayRequestError
from .._jobs.job import Job
from .._jobs.request import job_ids
from .._jobs.uploads import AnyPath, Paths
from .._software import SoftwareChoice, SoftwareSource
from .cluster_handle import ClusterHandle

Program: TypeAlias = AnyPath | Sequence[Any] | Callable[..., Any]
Files: TypeAlias = AnyPath | Job | Iterable[AnyPath | Job] | Mapping[str, AnyPath | bytes | Job]
Names: TypeAlias = str | Iterable[str]
Jobs: TypeAlias = Job | str | Iterable[Job | str]

# The first release took any keyword of these names for one of the admin's options.
_LATER = (
    *("secrets", "secret_files", "outputs", "outputs_of"),
    *("parameters", "run_if", "notify", "notify_on", "priority", "tags"),
)
_OTHER_NAMES = {"retry": "retries", "tz": "timezone", "env": "environment"}


@dataclass(frozen=True)
class JobArguments:
    """`submit_job` explains the fields."""

    program: Program
    args: Iterable[Any] = ()
    kwargs: Mapping[str, Any] | None = None
    id: str | None = None
    title: str | None = None
    files: Files = ()
    py_files: Paths = ()
    software: SoftwareSource | SoftwareChoice | None = None
    environment: Mapping[str, Any] | None = None
    secrets: Names | Mapping[str, str] | None = None
    secret_files: Names | Mapping[str, str] | None = None
    outputs: Paths | None = None
    outputs_of: Jobs | Mapping[str, Job | str] | None = None
    parameters: Mapping[str, Any] | None = None
    after: Jobs = ()
    run_if: str | None = None
    notify: Names | None = None
    notify_on: Names | None = None
    cluster: ClusterHandle | str | Literal[False] | None = None
    cluster_options: Mapping[str, Any] | None = None
    n_workers: int | None = None
    max_workers: int | None = None
    worker_groups: WorkerGroups | None = None
    priority: int | None = None
    tags: Mapping[str, str] | None = None
    time_limit: float | str | None = None
    retries: int | None = None
    retry_interval: float | str | None = None
    submit_retries: int | None = None
    submit_retry_interval: float | str | None = None
    engine: str | None = None
    main_class: str | None = None
    jars: Paths = ()
    spark_conf: Mapping[str, Any] | None = None
    lenient: bool = False
    # These are no keywords.
    options: Mapping[str, Any] = field(default_factory=dict)
    map: Mapping[str, Any] | None = None
    """The request's field, but a callable's `items` are any objects."""
    is_from_python: bool = True
    """Only there can one of our names mean an option too."""

    @classmethod
    def of(cls, program: Program, keywords: Mapping[str, Any], **others: Any) -> JobArguments:
        """Take all of `keywords` that are not ours for options."""
        own = {name: value for name, value in keywords.items() if name in _KEYWORDS}
        options = {name: value for name, value in keywords.items() if name not in own}
        return cls(program, **own, options=options, **others)

    async def check_spelling(self, api: Api, more_keywords: Iterable[str] = ()) -> None:
        """The gateway knows only its options, and so could not name the keyword that was meant."""
        known = [*_KEYWORDS, *more_keywords]
        near = {
            name: difflib.get_close_matches(_OTHER_NAMES.get(name, name.lower()), known, 1, 0.75)
            for name in self.options
        }
        doubtful = {n: v for n, v in near.items() if v and not n.startswith("driver_")}
        unknown, _ = await apart_from_options(api, doubtful)
        for name, [meant] in unknown.items():
            if not name.startswith("worker_") or name == "worker_group":
                raise GatewayRequestError(
                    f"There is no keyword or option {name!r}. Did you mean {meant!r}?"
                )

    async def later_fields(self, api: Api) -> dict[str, Any]:
        """Return the request's fields for the keywords that the first release did not have."""
        given = {name: value for name in _LATER if (value := getattr(self, name)) is not None}
        own, options = await apart_from_options(api, given) if self.is_from_python else (given, {})
        request = {name: _FIELDS[name](name, value) for name, value in own.items()}
        return {"options": options} | {name: value for name, value in request.items() if value}


_KEYWORDS = [one.name for one in fields(JobArguments)][1:-3]


def outputs_of(keyword: str, given: Any) -> list[dict[str, str]]:
    if isinstance(given, Mapping):
        return [{"job": job_ids(job)[0], "directory": name} for name, job in given.items()]
    return [{"job": job} for job in job_ids(given)]


def _texts(keyword: str, given: Any) -> list[str]:
    several = [given] if isinstance(given, str | os.PathLike) else given
    if isinstance(several, Iterable) and not isinstance(several, Mapping | bytes):
        several = list(several)
        if all(isinstance(one, str | os.PathLike) for one in several):
            return [os.fspath(one) for one in several]
    raise GatewayRequestError(f"{keyword} takes text, or a list of that.")


def _outcomes(keyword: str, given: Any) -> list[str]:
    words = [word.strip().lower() for text in _texts(keyword, given) for word in text.split(",")]
    return ["done", "failed", "stopped"] if "always" in words else words


_FIELDS: dict[str, Callable[[str, Any], Any]] = {
    "secrets": names_or_mapping,
    "secret_files": names_or_mapping,
    "outputs": _texts,
    "outputs_of": outputs_of,
    "parameters": lambda _, given: given,
    "run_if": lambda _, given: str(given).strip().lower(),
    "notify": _texts,
    "priority": lambda _, given: given,
    "tags": tag_mapping,
    "notify_on": _outcomes,
}
