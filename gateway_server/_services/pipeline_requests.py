"""Turns the steps of a pipeline into requests for jobs of their own."""

import graphlib
import re
from dataclasses import replace

from .._errors import Invalid
from .._model import ResultOf
from .._text import shown, suggestion
from .cluster_requests import folded
from .job_requests import MOST_NEEDED, JobRequest, checked_id


def step_requests(pipeline: JobRequest, pipeline_id: str) -> dict[str, JobRequest]:
    """Return the steps by name, each after those that it needs, with ids in place of names."""
    steps = {folded(name): step for name, step in pipeline.steps.items()}
    if len(steps) < len(pipeline.steps) or len(steps) > MOST_NEEDED:
        raise Invalid(f"A pipeline has up to {MOST_NEEDED} steps, with different names.")
    for name, step in steps.items():
        if not re.fullmatch(r"\w[\w-]{0,29}", name):
            raise Invalid(
                f"A step's name has up to 30 letters, digits and '_-', unlike {shown(name)}."
            )
        for other in step.needed():
            if other not in steps:
                hint = suggestion(other, steps)
                raise Invalid(f"The step {name!r} needs {shown(other)}, which is no step.{hint}")
    try:
        sorter = graphlib.TopologicalSorter({name: one.needed() for name, one in steps.items()})
        order = list(sorter.static_order())
    except graphlib.CycleError as error:
        raise Invalid(f"The steps wait for each other: {' -> '.join(error.args[1])}.") from None
    return {name: _with_ids(steps[name], name, pipeline_id) for name in order}


def _with_ids(step: JobRequest, name: str, pipeline_id: str) -> JobRequest:
    def id_of(step_name: str) -> str:
        return checked_id(f"{pipeline_id}.{folded(step_name)}")

    words = (ResultOf(id_of(w.job)) if isinstance(w, ResultOf) else w for w in step.program.words)
    if step.map and step.map.result_of:
        step = replace(step, map=replace(step.map, result_of=id_of(step.map.result_of)))
    return replace(
        step,
        id=id_of(name),
        program=replace(step.program, words=tuple(words)),
        after=tuple(map(id_of, step.after)),
        outputs_of=tuple(replace(one, job=id_of(one.job)) for one in step.outputs_of),
    )
