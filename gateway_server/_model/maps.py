"""A **map** is a job that runs its program once for each of its **items**, on several drivers.

Each driver is one of the job's attempts. It takes a few items at a time, as its **lease**.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

from gateway_agent.job.ending import MOST_ITEMS as MOST_ITEMS


@dataclass(frozen=True, slots=True)
class MapSpec:
    """Where the items come from. With neither field, they follow the callable in its pickle."""

    values: list[Any] | None = None
    result_of: str | None = None
    """The id of a job whose result is a list."""


class ItemState(StrEnum):
    """One letter each, so that the states of all items are one short string."""

    WAITING = "w"
    RUNNING = "r"
    DONE = "d"
    FAILED = "f"


@dataclass(frozen=True, slots=True)
class Lease:
    turn: int = 0
    """The number of the driver's latest request, by which a repeat of it is known."""
    items: tuple[int, ...] = ()


@dataclass(frozen=True, slots=True)
class ItemEnd:
    index: int
    attempt: int
    """Which of the job's attempts ran it, counted from 1."""
    failure: str | None = None


@dataclass(frozen=True, slots=True)
class Items:
    """How far a map has come."""

    max_running: int
    states: str | None
    """None until a driver has counted the items in another job's result."""
    leases: Mapping[str, Lease] = field(default_factory=dict)
    """By run."""
    losses: Mapping[int, int] = field(default_factory=dict)
    """For each unfinished item of a driver that was lost, how often it was alone to blame."""
    ended: int = 0
    """How often an item has ended. Each end is stored under its number."""
    first_failure: str | None = None

    def count(self, state: ItemState) -> int:
        return (self.states or "").count(state)

    def counted(self, count: int) -> "Items":
        return replace(self, states=ItemState.WAITING * count) if self.states is None else self

    def finished(self, ends: Sequence[ItemEnd]) -> "Items":
        states = {end.index: ItemState.FAILED if end.failure else ItemState.DONE for end in ends}
        failures = (f"Item {end.index}: {end.failure}" for end in ends if end.failure)
        return replace(
            self._with(states),
            losses={index: n for index, n in self.losses.items() if index not in states},
            ended=self.ended + len(ends),
            first_failure=self.first_failure or next(failures, None),
        )

    def released(self, run: str, *, but: Collection[int] = ()) -> "Items":
        """End the run's lease. Its unfinished items wait again, `but` for those that it keeps."""
        held = self.leases.get(run, Lease()).items
        unfinished = (index for index in held if str(self.states)[index] == ItemState.RUNNING)
        waiting = {index: ItemState.WAITING for index in unfinished if index not in but}
        leases = {name: lease for name, lease in self.leases.items() if name != run}
        return replace(self._with(waiting), leases=leases)

    def leased(self, run: str, turn: int, kept: Sequence[int], wanted: int) -> "Items":
        """Give the run what it has `kept`, and up to `wanted` more, but only its share of all."""
        states, taken = self.states or "", list[int]()
        share = -(-self.count(ItemState.WAITING) // self.max_running)
        index = states.find(ItemState.WAITING)
        while index >= 0 and len(taken) < min(wanted, share):
            # An item that may have killed its driver goes alone, so that it harms no other.
            if index in self.losses:
                taken = taken or [index]
                break
            taken.append(index)
            index = states.find(ItemState.WAITING, index + 1)
        running = self._with(dict.fromkeys(taken, ItemState.RUNNING))
        return replace(running, leases={**self.leases, run: Lease(turn, (*kept, *taken))})

    def for_retry(self) -> "Items":
        states = self.states and self.states.replace(ItemState.FAILED, ItemState.WAITING)
        return Items(self.max_running, states, ended=self.ended)

    def _with(self, changes: Mapping[int, ItemState]) -> "Items":
        if not changes:
            return self
        states = list(self.states or "")
        for index, state in changes.items():
            states[index] = state
        return replace(self, states="".join(states))
