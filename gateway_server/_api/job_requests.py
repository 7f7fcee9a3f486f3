"""Turns the body of a submit, or of a new schedule, into a request for a job."""

from dataclasses import replace
from typing import Literal

from .._errors import Invalid
from .._model import OutputsOf, Program, ResultOf, Retries
from .._services import CreateRequest, GroupRequest, JobFiles, JobRequest, MapRequest, variables
from .._units import parse_duration
from .models.jobs import NewJob, NewStep

_OF_A_PIPELINE = "title", "tags", "notify", "notify_on"


def job_request(body: NewJob, files: JobFiles) -> JobRequest:
    if not body.steps:
        return replace(_request(body, _program(body, bool(files.callable))), id=body.id)
    plain = NewStep()
    for name in NewStep.model_fields:
        if name not in _OF_A_PIPELINE and getattr(body, name) != getattr(plain, name):
            raise Invalid(f"A pipeline takes no {name}. Give it to the steps.")
    if files.callable:
        raise Invalid("A pipeline's steps are scripts and commands.")
    steps = {}
    for name, step in body.steps.items():
        try:
            steps[name] = _request(step, _program(step, False))
        except Invalid as error:
            raise Invalid(f"In the step {name!r:.40}: {error}") from None
    return replace(_request(body, Program("pipeline", (), {}, ())), id=body.id, steps=steps)


def _request(body: NewStep, program: Program) -> JobRequest:
    groups = {name: GroupRequest(one.options, one.workers) for name, one in body.groups.items()}
    is_plain = body.cluster is None and body.max_workers is None and not groups
    needs_engine = bool(body.workers is not None or body.engine or program.engine_arguments)
    without_cluster = body.cluster is False or bool(body.map and is_plain and not needs_engine)
    own_cluster = CreateRequest(
        body.options,
        workers=int(is_plain and not without_cluster) if body.workers is None else body.workers,
        groups=groups,
        software=body.software.request() if body.software else None,
        secrets=body.secret_uses(),
    )
    return JobRequest(
        id=None,
        title=body.title,
        program=program,
        after=tuple(body.after),
        engine=body.engine,
        cluster=None if body.cluster is False else body.cluster,
        own_cluster=own_cluster,
        max_workers=body.max_workers,
        time_limit=_seconds(body, "time_limit"),
        failed_runs=Retries(body.retries, _seconds(body, "retry_interval")),
        failed_submissions=Retries(body.submit_retries, _seconds(body, "submit_retry_interval")),
        without_cluster=without_cluster,
        outputs=tuple(body.outputs),
        outputs_of=tuple(OutputsOf(one.job, one.directory) for one in body.outputs_of),
        parameters=body.parameters,
        run_if=None if body.run_if == "done" else body.run_if,
        map=MapRequest(**dict(body.map)) if body.map else None,
        notify=tuple(body.notify),
        notify_on=tuple(dict.fromkeys(body.notify_on)),
        priority=body.priority,
        tags=body.tags,
    )


def _program(body: NewStep, has_callable: bool) -> Program:
    kinds: dict[Literal["script", "command", "callable"], object] = {
        "script": body.script,
        "command": body.command,
        "callable": has_callable,
    }
    given = [kind for kind, value in kinds.items() if value]
    if len(given) != 1:
        raise Invalid("Give one of script, command and callable.")
    if has_callable and body.arguments:
        raise Invalid("A callable's arguments are in its pickle.")
    arguments = (a if isinstance(a, str) else ResultOf(a.result_of) for a in body.arguments)
    return Program(
        kind=given[0],
        words=(*([body.script] if body.script else body.command or ()), *arguments),
        environment=variables("environment", body.environment),
        py_files=tuple(body.py_files),
        engine_arguments=body.all_engine_arguments(),
    )


def _seconds(body: NewStep, field: str) -> float:
    try:
        return parse_duration(getattr(body, field))
    except ValueError as error:
        raise Invalid(f"{field} {error}.") from None
