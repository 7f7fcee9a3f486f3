"""What users do with their schedules. The `Ticker` acts on them."""

import asyncio
import itertools
import re
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from .._errors import Forbidden, Invalid, NoSchedule, OlderReplica, OverQuota, ScheduleConflict
from .._model import LONGEST_QUEUE, Job, LastLogin, Missed, Overlap, Schedule, TickRecord, Timetable
from .._registry import AuditEntry, Registry, Template, Transaction
from .._text import counted, normal_name, shown, suggestion
from ..models import User
from .cluster_requests import folded
from .job_files import JobFiles
from .job_requests import JobRequest, checked_id
from .jobs import Jobs
from .permissions import remark, require_admin
from .schedule_owners import ScheduleOwners
from .schedule_runs import ScheduleRuns, StoredRequest


@dataclass(frozen=True, slots=True)
class ScheduleRequest:
    """`_api.models.schedules.NewSchedule` explains the fields."""

    name: str
    cron: str
    timezone: str | None = None
    overlap: Overlap = "skip"
    missed: Missed = "latest"
    paused: bool = False
    replace: bool = False


@dataclass(frozen=True, slots=True)
class ChangedSchedule:
    schedule: Schedule
    warning: str | None = None
    is_new: bool = False


class Schedules:
    def __init__(self, registry: Registry, jobs: Jobs, owners: ScheduleOwners, most: int) -> None:
        self.owners, self.runs = owners, ScheduleRuns(registry, jobs, owners)
        self._registry, self._schedules = registry, registry.schedules
        self._jobs, self._most = jobs, most

    async def of(self, owner: str | None) -> list[Schedule]:
        """List the owner's schedules, or everybody's."""
        await self._registry.refresh()
        found = (one for one in self._schedules.cached.values() if owner in (None, one.owner))
        return sorted(found, key=lambda one: (one.owner, one.name))

    async def get(self, user: User, name: str, owner: str | None = None) -> Schedule:
        """One's own or, for an admin, the owner's."""
        owner = user.name if owner is None else normal_name(owner)
        if owner != user.name:
            require_admin(user, "see other people's schedules")
        if not (schedule := await self._schedules.by_name(owner, folded(name))):
            hint = suggestion(name, (one.name for one in await self.of(owner)))
            raise NoSchedule(f"There is no schedule {shown(name)}.{hint}")
        return schedule

    async def create(
        self,
        user: User,
        login: LastLogin,
        asked: ScheduleRequest,
        request: JobRequest,
        files: JobFiles,
    ) -> ChangedSchedule:
        """The request is admitted once now, so that what could never run is refused at once."""
        if self._registry.replicas.has_older:
            raise OlderReplica("Schedules need all of the gateway's replicas upgraded.")
        if request.id is not None:
            raise Invalid("A schedule takes no id. Each of its jobs is named after its tick.")
        new = await asyncio.to_thread(_new_schedule, user, login, asked)
        new.digest, new.title = await self._jobs.digest(request, files), request.checked_title()
        checked, warning = await self._jobs.check_files(user, request, files)
        actor, trial_id = self.owners.acting_for(user.name, login), new.job_id(1)
        trial = await self._jobs.admission.admit(actor, request, files.named, trial_id, new.digest)
        new.subscription = trial[-1].spec.subscription
        stored = StoredRequest(request, list(files.named)).dump()

        def edit(transaction: Transaction) -> ChangedSchedule:
            draft = self._add_or_replace(transaction, new, may_replace=asked.replace)
            storage = self._jobs.limits.storage
            transaction.execute(self._schedules.saving_template(draft, template, trial, storage))
            is_new = draft.key == new.key
            if not is_new and draft.paused:
                return ChangedSchedule(draft, f"The schedule is paused. {draft.paused}")
            return ChangedSchedule(draft, warning, is_new)

        async with self._jobs.file_intake.storing(user.name, checked) as rows:
            template = Template(stored, rows)
            return await self._registry.store.write(edit, alone=True)

    async def pause(self, user: User, schedule: Schedule, why: str | None) -> Schedule:
        why, who = remark("reason", why), "" if user.name == schedule.owner else "the admin "
        text = f"Paused by {who}{user.name}{': ' if why else '.'}{why}"

        def edit(draft: Schedule, _: Transaction) -> str | None:
            if draft.paused and not draft.queue:
                return None
            draft.pause(text)
            return text

        return await self._change(user, schedule, "paused", edit)

    async def resume(self, user: User, schedule: Schedule) -> Schedule:
        def edit(draft: Schedule, _: Transaction) -> str | None:
            if not draft.paused:
                return None
            draft.resume(time.time())
            return "Resumed."

        _require_owner(user, schedule, "resume")
        return await self._change(user, schedule, "resumed", edit)

    async def run_now(self, user: User, schedule: Schedule, given_id: str | None) -> Job:
        """Submit the schedule's job beside its ticks. With an id, this is safe to repeat."""
        _require_owner(user, schedule, "run")
        job_id = checked_id(given_id or f"{schedule.name}-{secrets.token_hex(4)}")
        if job := await self._registry.jobs.by_id(schedule.owner, job_id):
            return job
        job, add = await self.runs.prepare(schedule, now := time.time(), job_id, user.name)

        def edit(transaction: Transaction) -> None:
            if (draft := transaction.draft(self._schedules, schedule.key)) is None:
                raise self._schedules.missing(schedule.key)
            draft.note(TickRecord(now, "started", job_id, f"Run by {user.name}."))
            add(transaction)

        return await self._registry.jobs.add(job, edit)

    async def backfill(
        self, user: User, schedule: Schedule, start: float, end: float
    ) -> ChangedSchedule:
        """Queue the past ticks from `start` to `end` that have no job. It is safe to repeat."""
        _require_owner(user, schedule, "backfill")
        if end < start < time.time():
            raise Invalid("A backfill's end cannot be before its start.")
        ticks = await asyncio.to_thread(_past_ticks, schedule, start, end)
        ids = {schedule.job_id(tick): tick for tick in ticks}
        have_run = await self._registry.jobs.statuses(schedule.owner, ids)

        def edit(draft: Schedule, _: Transaction) -> str | None:
            # A tick may have left the queue since the jobs were looked up.
            started = {one.tick for one in draft.history if one not in schedule.history and one.job}
            wanted = {tick for id, tick in ids.items() if id not in have_run}
            added = sorted(wanted - started - set(draft.queue))
            if len(draft.queue) + len(added) > LONGEST_QUEUE:
                raise OverQuota(f"A schedule may have {LONGEST_QUEUE} ticks waiting.")
            draft.queue += tuple(added)
            return f"Backfilled {counted(len(added), 'tick')}." if added else None

        changed = await self._change(user, schedule, "backfilled", edit)
        if not have_run:
            return ChangedSchedule(changed)
        left_out = f"{len(have_run)} of the {counted(len(ids), 'tick')}"
        return ChangedSchedule(
            changed, f"{left_out} had a job already. Retry or delete it instead."
        )

    async def delete(self, user: User, schedule: Schedule) -> Schedule:
        def edit(draft: Schedule, transaction: Transaction) -> str:
            self._schedules.remove(transaction, draft, time.time())
            return "Deleted."

        return await self._change(user, schedule, "deleted", edit)

    def _add_or_replace(
        self, transaction: Transaction, new: Schedule, *, may_replace: bool
    ) -> Schedule:
        own = [
            one for one in transaction.records(self._schedules).values() if one.owner == new.owner
        ]
        old = next((one for one in own if one.name == new.name), None)
        if not (draft := old and transaction.draft(self._schedules, old.key)):
            if len(own) >= self._most:
                raise OverQuota(f"A user may have {self._most} schedules. Delete some.")
            transaction.add(self._schedules, draft := replace(new))
            transaction.audit(_entry(new.owner, new, "created", f"Made, for {new.timetable.cron}."))
            return draft
        if any(getattr(draft, name) != getattr(new, name) for name in _DEFINITION):
            if not may_replace:
                raise ScheduleConflict(
                    f"You have another schedule called {new.name!r}. "
                    "To change it, pass replace=True, or --replace."
                )
            if draft.timetable != new.timetable and not draft.paused:
                draft.next_tick = new.timetable.next_after(new.created_at)
            for name in _DEFINITION:
                setattr(draft, name, getattr(new, name))
            transaction.audit(_entry(new.owner, new, "replaced", "Replaced."))
        if new.paused and not draft.paused:
            draft.pause(new.paused)
        draft.login = new.login
        return draft

    async def _change(
        self,
        user: User,
        schedule: Schedule,
        action: str,
        edit: Callable[[Schedule, Transaction], str | None],
    ) -> Schedule:
        """`edit` returns the words for the audit trail, or None if it has changed nothing."""

        def apply(transaction: Transaction) -> Schedule:
            if (draft := transaction.draft(self._schedules, schedule.key)) is None:
                raise self._schedules.missing(schedule.key)
            if message := edit(draft, transaction):
                transaction.audit(_entry(user.name, schedule, action, message))
            return draft

        return await self._registry.store.write(apply)


_DEFINITION = "digest", "title", "timetable", "overlap", "missed", "subscription"


def _new_schedule(user: User, login: LastLogin, asked: ScheduleRequest) -> Schedule:
    """Return the schedule, still without what follows from its job. This blocks."""
    if not re.fullmatch(r"\w[\w.-]{0,49}", name := folded(asked.name)):
        raise Invalid(
            f"A schedule's name has up to 50 letters, digits and '_.-', unlike {shown(asked.name)}."
        )
    timetable = Timetable.parse(asked.cron, asked.timezone, now := time.time())
    key, policies = secrets.token_hex(16), (asked.overlap, asked.missed)
    schedule = Schedule(key, user.name, name, "", "", timetable, *policies, login, now)
    if asked.paused:
        schedule.pause(f"Paused by {user.name}.")
    else:
        schedule.resume(now)
    return schedule


def _past_ticks(schedule: Schedule, start: float, end: float) -> list[float]:
    # A tick that the ticker has yet to come to is left to it.
    end = min(end, time.time(), (schedule.next_tick or float("inf")) - 1)
    ticks = itertools.takewhile(lambda tick: tick <= end, schedule.timetable.ticks_after(start - 1))
    found = list(itertools.islice(ticks, LONGEST_QUEUE + 1))
    if len(found) > LONGEST_QUEUE:
        raise Invalid(f"A backfill takes up to {LONGEST_QUEUE} ticks. Give a shorter time.")
    if not found:
        raise Invalid("The schedule has no past tick in that time.")
    return found


def _require_owner(user: User, schedule: Schedule, verb: str) -> None:
    if user.name != schedule.owner:
        raise Forbidden(f"Only its owner may {verb} a schedule.")


def _entry(actor: str, schedule: Schedule, action: str, message: str) -> AuditEntry:
    text = f"The schedule {schedule.name}: {message}"
    return AuditEntry(actor, f"schedule_{action}", text, schedule.owner)
