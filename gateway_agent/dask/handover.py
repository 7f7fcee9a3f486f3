"""Empties one member: its tasks finish, and its results are copied to workers that stay."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable, Iterator
from typing import Any

from distributed.active_memory_manager import (
    ActiveMemoryManagerExtension,
    ActiveMemoryManagerPolicy,
    Suggestion,
)
from distributed.core import Status

STIMULUS = "cluster-gateway"

_ASK_AGAIN_AFTER = 2
# Copying has failed if no result arrives in this time, plus what the bytes take at this speed.
_COPY_TIMEOUT = 10
_SLOWEST_COPY = 10e6


class Handover:
    """The emptying of one member, which `advance` takes a step further at each call.

    Dask's own `retire_workers` would close a worker in the middle of a task, send it back to work
    whenever no other can take its results, and could not be cancelled.
    """

    def __init__(self, scheduler: Any) -> None:
        self._scheduler = scheduler
        self._asked: dict[Any, float] = {}
        self._progressed_at = time.monotonic()
        self._heartbeats: dict[str, tuple[float, set[Any], set[Any]]] = {}

    def advance(self, workers: list[Any], leaving: set[Any]) -> bool:
        """Return whether `workers` could now close with no loss, were all in `leaving` to go."""
        are_finished = [self._drain(worker) for worker in workers]
        self._note_results(only_on(workers, leaving))
        return all(are_finished) and not self._asked

    def take_due_copies(self) -> list[Any]:
        """Return the results whose copy is new or overdue. The caller must ask for them."""
        now = time.monotonic()
        due = [task for task, asked_at in self._asked.items() if now - asked_at >= _ASK_AGAIN_AFTER]
        self._asked.update(dict.fromkeys(due, now))
        return due

    def has_only_results(self, workers: list[Any]) -> bool:
        return all(self._is_finished(worker) for worker in workers)

    def stuck_results(self) -> set[Any]:
        """Return the results that arrive nowhere, as when they cannot be pickled."""
        size = sum(task.get_nbytes() for task in self._asked)
        if time.monotonic() - self._progressed_at > _COPY_TIMEOUT + size / _SLOWEST_COPY:
            return set(self._asked)
        return set()

    def cancel(self, workers: list[Any]) -> None:
        for worker in workers:
            if worker.status is not Status.closing:
                self._set_status(worker, Status.running)

    def _drain(self, worker: Any) -> bool:
        # The scheduler's record changes when the worker confirms, and then it starts no more tasks.
        if worker.status in (Status.running, Status.paused):
            self._heartbeats.pop(worker.address, None)
            self._set_status(worker, Status.closing_gracefully)
            return False
        seen_at, waited, _ = self._heartbeats.setdefault(
            worker.address, (worker.last_seen, set(), set())
        )
        if worker.last_seen != seen_at:
            # Only heartbeats say what is executing. One alone may be older than the confirmation.
            waiting = worker.processing - worker.executing.keys()
            self._heartbeats[worker.address] = worker.last_seen, waiting, waiting & waited
            if worker.long_running:  # A seceded task may be waiting for these.
                reschedule = self._scheduler.stream_handlers["reschedule"]
                for task in waiting & waited:
                    reschedule(task.key, worker.address, stimulus_id=STIMULUS)
        return self._is_finished(worker)

    def _is_finished(self, worker: Any) -> bool:
        if worker.address not in self._heartbeats:
            return False
        _, _, never_started = self._heartbeats[worker.address]
        return bool(worker.processing <= never_started)

    def _note_results(self, results: set[Any]) -> None:
        now = time.monotonic()
        if not self._asked or self._asked.keys() - results:
            self._progressed_at = now
        self._asked = {task: self._asked.get(task, -math.inf) for task in results}

    def _set_status(self, worker: Any, status: Status) -> None:
        message = {"op": "worker-status-change", "status": status.name, "stimulus_id": STIMULUS}
        self._scheduler.worker_send(worker.address, message)


def only_on(workers: list[Any], leaving: set[Any]) -> set[Any]:
    """Return the results and actors of `workers` that would be lost with those in `leaving`."""
    return {task for worker in workers for task in worker.has_what if task.who_has <= leaving}


def copy_results(scheduler: Any, handovers: Iterable[Handover], recipients: set[Any]) -> None:
    """Ask for all copies at once, or every handover would pick the same emptiest recipient."""
    if due := [task for handover in handovers for task in handover.take_due_copies()]:
        policy = _Copy(due, recipients)
        ActiveMemoryManagerExtension(scheduler, {policy}, register=False, start=False).run_once()


class _Copy(ActiveMemoryManagerPolicy):
    def __init__(self, results: list[Any], recipients: set[Any]) -> None:
        self._results, self._recipients = results, recipients

    def run(self) -> Iterator[Suggestion]:  # type: ignore[override]
        for task in self._results:
            yield Suggestion("replicate", task, self._recipients)
