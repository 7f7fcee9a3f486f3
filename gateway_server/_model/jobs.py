"""What the registry holds about a job.

Each attempt at a job has a *run*: a cluster record whose only member is the driver. So a driver is
launched, watched, counted and swept like any other member.
"""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Annotated, Any, Literal, TypeAlias

from .._units import format_duration
from .blueprint import Blueprint
from .budgets import Payer
from .claims import Amounts, add_up, firm_part, needs
from .events import Reason
from .maps import Items, MapSpec
from .names import MemberId
from .notifications import NO_SUBSCRIPTION, Subscription
from .quotas import Claimant, Guests
from .released_forms import DUMP_PROGRAM, LOAD_PROGRAM
from .roles import MemberRole
from .software import Software
from .user_secrets import SecretUse

ResultFormat: TypeAlias = Literal["bytes", "json", "pickle"]
RunIf: TypeAlias = Literal["done", "failed", "always"]

DONE = "done"
"""The code of the reason with which a run ends if its program has succeeded."""

SKIPPED = "skipped"
"""The code of the reason of a job that has not run, because its condition was not met."""

MOST_ATTEMPTS = 1000
"""Of one job, with all its retries. All of them are in its record."""

WAITS_FOR_ROOM = "It waits for room."
"""Reports add the details. If those were stored, each change in use would rewrite every job."""


class JobStatus(StrEnum):
    WAITING = "waiting"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    STOPPED = "stopped"


@dataclass(frozen=True, slots=True)
class JobLimits:
    # For each user
    running: int
    unfinished: int
    storage: int
    # For each job, in bytes
    files: int
    result: int
    outputs: int


@dataclass(frozen=True, slots=True)
class ResultOf:
    """An argument that stands for the result of the job with this id."""

    job: str


@dataclass(frozen=True, slots=True)
class OutputsOf:
    """The outputs of the job with this id go into this directory, or for "" the working one."""

    job: str
    directory: str = ""


@dataclass(frozen=True, slots=True)
class Step:
    """A job of a **pipeline**. The pipeline is itself a job, which only waits for its steps."""

    job: str
    after: tuple[str, ...]
    """The names of other steps."""
    run_if: RunIf


@dataclass(frozen=True, slots=True)
class Program:
    kind: Literal["script", "command", "callable", "pipeline"]
    words: tuple[str | ResultOf, ...]
    """The script or command, and its arguments."""
    environment: dict[str, str]
    py_files: tuple[str, ...]
    engine_arguments: dict[str, Any] = field(default_factory=dict)
    """What only the job's engine understands."""

    @property
    def script(self) -> str | None:
        return str(self.words[0]) if self.kind == "script" else None

    @property
    def named_files(self) -> tuple[str, ...]:
        """The script and the modules, which the program cannot run without."""
        return self.py_files if self.script is None else (self.script, *self.py_files)


@dataclass(frozen=True, slots=True)
class Retries:
    count: int
    interval: float


@dataclass(frozen=True, slots=True)
class OwnCluster:
    """A cluster that is made for each attempt, with so many workers in each group."""

    blueprint: Blueprint
    counts: dict[str, int]
    max_workers: int | None
    """If given, the first group adapts up to this."""

    @property
    def least_counts(self) -> dict[str, int]:
        """Without a first worker, drivers and schedulers could fill a quota and never get one."""
        first = next(iter(self.counts))
        return self.counts | {first: self.counts[first] or int(bool(self.max_workers))}

    @property
    def needs(self) -> Amounts:
        spec, counts = self.blueprint.spec, self.least_counts
        workers = [(spec.groups[name].resources, count) for name, count in counts.items()]
        members = needs([(spec.scheduler.resources, 1), *workers])
        return members._replace(clusters=1, workers=sum(counts.values()))

    @property
    def in_order_of_choice(self) -> list[str]:
        """The groups. Those with fewer backends have less choice, so they take their room first."""
        return sorted(self.counts, key=lambda group: len(self.blueprint.spec.chain(group)))

    @property
    def guests(self) -> list[Guests]:
        spec, home = self.blueprint.spec, self.blueprint.backend
        found = []
        for group in self.in_order_of_choice:
            parts = {name: spec.groups[name] for name in spec.chain(group)}
            if any(part.backend for part in parts.values()):
                each = {part.backend or home: part.resources for part in parts.values()}
                caps = {part.backend or home: spec.room(n).workers for n, part in parts.items()}
                found.append(Guests(self.least_counts[group], each, caps))
        return found


@dataclass(frozen=True, slots=True)
class JobSpec:
    """What was admitted at the submit. It is stored encrypted, and never changes."""

    program: Annotated[Program, LOAD_PROGRAM, DUMP_PROGRAM]
    driver: Blueprint
    cluster: OwnCluster | str | None
    """A cluster to make, the name of one that exists, or None if the program needs none."""
    time_limit: float
    failed_runs: Retries
    failed_submissions: Retries
    software: Software | None = None
    """That of the driver, and of the job's own cluster."""
    secrets: tuple[SecretUse, ...] = ()
    outputs: tuple[str, ...] = ()
    """Patterns of paths in the working directory."""
    outputs_of: tuple[OutputsOf, ...] = ()
    parameters: dict[str, Any] = field(default_factory=dict)
    """A notebook's."""
    run_if: RunIf = "done"
    map: MapSpec | None = None
    steps: dict[str, Step] = field(default_factory=dict)
    """A pipeline's, by name. Each comes after those that it waits for."""
    subscription: Subscription = NO_SUBSCRIPTION
    priority: int = 0
    """Among its owner's jobs that wait for room, the highest goes first."""
    tags: dict[str, str] = field(default_factory=dict)

    @property
    def needs(self) -> Amounts:
        """What there must be room for before an attempt begins."""
        driver, own = needs([(self.driver.spec.scheduler.resources, 1)]), self.own_cluster
        return add_up([driver, own.needs]) if own else driver

    @property
    def own_cluster(self) -> OwnCluster | None:
        return self.cluster if isinstance(self.cluster, OwnCluster) else None

    def claimant(self, owner: str, groups: Iterable[str]) -> Claimant:
        own, whose = self.own_cluster, (Payer(owner, groups, self.tags), self.driver.backend)
        firm = [firm_part(one.spec) for one in (self.driver, own and own.blueprint) if one]
        return Claimant("The job", *whose, self.needs, own.guests if own else [], add_up(firm))


@dataclass(frozen=True, slots=True)
class Attempt:
    """One try at a job. It names its run, and the cluster that the run's driver uses."""

    run: str
    cluster: str | None
    began_at: float
    started_at: float | None = None
    """When its driver checked in. A failure before that is a failed submission."""
    ended_at: float | None = None
    reason: Reason | None = None

    @property
    def exit_code(self) -> int | None:
        if self.reason and self.reason.member and self.reason.member.role is MemberRole.DRIVER:
            return self.reason.exit_status
        return None


@dataclass(slots=True)
class Job:
    # Fixed
    key: str
    """Unlike the id, a key is never reused."""
    owner: str
    owner_groups: tuple[str, ...]
    id: str
    title: str
    engine: str
    digest: str
    """The hash of the request, which tells a repeat from another job with the same id."""
    after: dict[str, str]
    """The keys of the jobs that it waits for, by their ids."""
    spec: JobSpec = field(repr=False)
    created_at: float
    pipeline: str | None = None
    """The id of the job of which this is a step."""
    schedule: str | None = None
    tick: str | None = None
    """In ISO 8601, in the schedule's time zone."""
    # Wanted
    stop_reason: Reason | None = None
    retried_from: int | None = None
    """How many attempts it had when its owner last retried it. Those no longer count."""
    # Observed
    status: JobStatus = JobStatus.WAITING
    waiting: str | None = None
    attempts: tuple[Attempt, ...] = ()
    retry_at: float = 0
    reason: Reason | None = None
    ended_at: float | None = None
    result_format: ResultFormat | None = None
    result_size: int | None = None
    output_warning: str | None = None
    items: Items | None = None
    """Only a map has them."""
    steps: dict[str, JobStatus] | None = None
    """Only a pipeline has them. They are by id."""
    spent: float = 0
    """What its attempts that have ended have cost, each with its own cluster."""
    revision: int = 0
    is_damaged: bool = False
    """Whether its spec could not be opened, and is a stand-in."""

    @property
    def under_way(self) -> Attempt | None:
        return self.attempts[-1] if self.attempts and self.attempts[-1].ended_at is None else None

    @property
    def all_under_way(self) -> list[Attempt]:
        """Only a map has several."""
        return [attempt for attempt in self.attempts if attempt.ended_at is None]

    @property
    def follows_retries(self) -> bool:
        """Whether this step, even if it is done, runs again when one that it waits for does."""
        return self.pipeline is not None and self.spec.run_if != "done"

    @property
    def counted_attempts(self) -> tuple[Attempt, ...]:
        return self.attempts[self.retried_from or 0 :]

    def number_of(self, run: str) -> int:
        """Return the number, from 1, of the run's attempt. It may not have been recorded yet."""
        runs = [attempt.run for attempt in self.attempts]
        return (runs.index(run) if run in runs else len(runs)) + 1

    @property
    def run(self) -> str:
        """The name of the run that is under way, or else of the next."""
        return (self.under_way or self.next_attempt(0)).run

    @property
    def claimant(self) -> Claimant:
        return self.spec.claimant(self.owner, self.owner_groups)

    def over_time(self, driver: MemberId) -> Reason:
        message = f"The job reached its time limit of {format_duration(self.spec.time_limit)}."
        return Reason("time_limit", message, True, driver)

    def next_attempt(self, now: float) -> Attempt:
        """Return the next attempt. Its names follow from its number, as in the first release."""

        def name(part: str) -> str:
            seed = f"{self.key} {len(self.attempts)} {part}"
            return hashlib.sha256(seed.encode()).hexdigest()[:16]

        asked = self.spec.cluster
        return Attempt(
            name("run"), name("cluster") if isinstance(asked, OwnCluster) else asked, now
        )
