"""Commits what the dispatcher has decided about a job, with all that follows from it."""

import copy
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias, cast

from .._model import SKIPPED, Cluster, ItemEnd, Job, Outcome, Topic
from .._registry import Registry, Transaction

log = logging.getLogger(__name__)

JobEdit: TypeAlias = Callable[[Job], Sequence[ItemEnd] | None]
"""It returns the items of a map that it has failed."""
ClusterEdits: TypeAlias = Mapping[str, Callable[[Cluster], None]]


class JobWriter:
    def __init__(self, registry: Registry, term: int) -> None:
        self._registry, self._term = registry, term

    async def change(
        self,
        job: Job,
        edit: JobEdit,
        cluster_edits: ClusterEdits | None = None,
        needed: Sequence[Job] = (),
    ) -> bool:
        """Edit the job and the named clusters together. Return False if `commit` would not."""

        def edit_all(transaction: Transaction, draft: Job) -> None:
            for name, edit_cluster in (cluster_edits or {}).items():
                if cluster := transaction.draft(self._registry.clusters, name):
                    edit_cluster(cluster)
            if ends := edit(draft):
                transaction.execute(self._registry.map_items.saving(draft, ends))

        edit(trial := copy.copy(job))
        if not cluster_edits and trial == job:
            return True
        if (changed := await self.commit(job, edit_all, needed)) and changed.reason:
            message = " ".join(changed.reason.message.split())
            log.info("Job %s of %s: %s", job.id, job.owner, message)
        return changed is not None

    async def commit(
        self, job: Job, edit: Callable[[Transaction, Job], None], needed: Sequence[Job] = ()
    ) -> Job | None:
        """Commit an edit that was planned for `job`, and return the job as it then is.

        This does nothing if the job has changed since, or if one that it `needed` has been retried.
        That change wakes another pass.
        """
        jobs = self._registry.jobs

        def edit_if_current(transaction: Transaction) -> Job | None:
            live, draft = transaction.records(jobs), transaction.draft(jobs, job.key)
            if draft is None or not _is_as_planned(draft, job):
                return None
            if any(other.ended_at is not None and live.get(other.key) for other in needed):
                return None
            edit(transaction, draft)
            self._notify(transaction, draft)
            return draft

        return await self._registry.store.write(edit_if_current, self._term)

    def _notify(self, transaction: Transaction, job: Job) -> None:
        if job.ended_at is None or (reason := job.reason) is None or reason.code == SKIPPED:
            return
        outcome = cast(Outcome, job.status.value)
        topic = Topic(
            outcome, reason.code, reason.message, job.id, job.title, job.schedule, job.tick
        )
        notifications = job.spec.subscription.notifications(job.owner, topic, job.ended_at)
        self._registry.notifications.add(transaction, notifications)


def _is_as_planned(draft: Job, planned: Job) -> bool:
    """A busy map's drivers change its items all the time, which must not starve the dispatcher."""
    if draft.revision == planned.revision:
        return True
    if not planned.all_under_way or planned.items is None:
        return False
    return replace(draft, revision=planned.revision, items=planned.items) == planned
