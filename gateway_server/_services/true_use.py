"""Keeps the histories of use that agents and drivers send, and reads them with advice."""

import contextlib
import time
from collections import defaultdict
from dataclasses import dataclass
from typing import Annotated, NamedTuple, Self

from pydantic import BaseModel, Field, ValidationError, model_validator

from gateway_agent.use_history import MEANS, MOST_SAMPLES, PEAKS, TOTALS

from .._errors import Invalid, NoRoom
from .._model import Cluster, Job, JobStatus, Use, advice_for_drivers, advice_for_workers
from .._registry import Registry, StoredHistory
from .._text import counted

LARGEST_HISTORY = 32 * 1024
_MOST_DRIVERS_JUDGED = 100
_SAVED_AT_ONCE = 100
_KNOWN = frozenset((*MEANS, *PEAKS, *TOTALS))

_Number = Annotated[float, Field(ge=0, le=1e18)]


class _History(BaseModel):
    series: dict[str, Annotated[list[_Number | None], Field(max_length=MOST_SAMPLES)]]
    groups: dict[str, dict[str, _Number]] = {}

    @model_validator(mode="after")
    def _with_times(self) -> Self:
        seconds = self.series.get("seconds") or [None]
        if any(one is None or one > 1e7 for one in seconds):
            raise ValueError("Each sample needs its seconds.")
        if any(len(values) != len(seconds) for values in self.series.values()):
            raise ValueError("The series differ in length.")
        return self


class _Message(BaseModel):
    use: _History


class Dated(NamedTuple):
    began_at: float
    use: Use


@dataclass(frozen=True, slots=True)
class Findings:
    workers: Dated | None
    driver: Dated | None
    advice: list[str]


class TrueUse:
    def __init__(self, registry: Registry) -> None:
        self._registry, self._histories = registry, registry.use_histories
        self._unsaved: dict[str, tuple[Cluster, str, float]] = {}

    def take(self, cluster: Cluster, message: str) -> None:
        """Only the latest is kept, so a member that floods the gateway has few of them parsed."""
        if len(message) <= LARGEST_HISTORY and not cluster.is_damaged:
            self._unsaved[cluster.name] = cluster, message, time.time()

    async def save(self) -> None:
        """If the database is away, the histories stay for the next call."""
        taken = list(self._unsaved.items())
        for start in range(0, len(taken), _SAVED_AT_ONCE):
            lot = taken[start : start + _SAVED_AT_ONCE]
            with contextlib.suppress(NoRoom):  # The last room on a disk is for the records.
                await self._registry.require_room()
                await self._histories.save(list(filter(None, (_checked(*one) for _, one in lot))))
            for name, saved in lot:
                if self._unsaved.get(name) is saved:
                    del self._unsaved[name]

    async def of_cluster(self, cluster: Cluster) -> Findings:
        workers = (await self._read(cluster.name)).get(cluster.name)
        advice = advice_for_workers(workers.use, cluster) if workers and cluster.stop_reason else []
        return Findings(workers, None, advice)

    async def of_job(self, job: Job, number: int | None) -> Findings:
        """Only a job that is done gets advice, since any other may have needed more later on."""
        if number and number > len(job.attempts):
            raise Invalid(f"The job has had {counted(len(job.attempts), 'attempt')}.")
        if not job.attempts:
            return Findings(None, None, [])
        attempt, held = job.attempts[(number or 0) - 1], job.spec.driver.spec.scheduler.resources
        is_judged = job.status is JobStatus.DONE and len(job.attempts) <= _MOST_DRIVERS_JUDGED
        runs = [one.run for one in job.attempts if one.started_at and is_judged]
        own = attempt.cluster if job.spec.own_cluster else None
        found = await self._read(attempt.run, *runs, *filter(None, [own]))
        advice = []
        if runs and all(run in found for run in runs):
            advice += advice_for_drivers([found[run].use for run in runs], held)
        if is_judged and own in found and (cluster := await self._registry.clusters.find(own)):
            advice += advice_for_workers(found[own].use, cluster)
        if driver := found.get(attempt.run):
            driver = driver._replace(use=driver.use.holding(held))
        return Findings(found.get(own or ""), driver, advice)

    async def _read(self, *names: str) -> dict[str, Dated]:
        unsaved = [self._unsaved[name] for name in names if name in self._unsaved]
        stored = await self._histories.of(names)
        stored |= {one.cluster: one for one in filter(None, (_checked(*u) for u in unsaved))}
        return {name: dated(history) for name, history in stored.items()}


def dated(history: StoredHistory) -> Dated:
    use = _parsed(history.message)
    return Dated(history.received_at - use.seconds, use)


def _parsed(message: str) -> Use:
    history = _Message.model_validate_json(message).use
    return Use({n: values for n, values in history.series.items() if n in _KNOWN}, history.groups)


def _checked(cluster: Cluster, message: str, received_at: float) -> StoredHistory | None:
    try:
        use = _parsed(message)
    except ValidationError:
        return None
    unused = use.unused("cores", "cpu"), use.unused("memory_limit", "memory")
    return StoredHistory(cluster.name, received_at, *unused, _by_backend(use, cluster), message)


def _by_backend(use: Use, cluster: Cluster) -> dict[str, list[float]]:
    """What a group with several backends uses is shared out by its workers on each."""
    shares = [("driver", cluster.backend, 1.0)] if cluster.driver_of is not None else []
    for group, chain in cluster.spec.chains.items():
        counts = {part: cluster.members.count_serving(part) for part in chain}
        total = sum(counts.values())
        shares += [(group, cluster.backend_of(p), n / total) for p, n in counts.items() if n]
    latest = defaultdict[str, list[float]](lambda: [0, 0])
    for group, backend, share in shares:
        for index, name in enumerate(("cpu", "memory")):
            latest[backend][index] += share * use.groups.get(group, {}).get(name, 0)
    return dict(latest)
