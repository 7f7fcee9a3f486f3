"""What the gateway says about the requests that wait for room."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class Waiter:
    """A request that waits in line until a quota has room for it.

    Attributes:
        kind: `job`, `cluster`, `build`, or `workers` for those of a cluster that runs.
        name: The job's or the build's id, or the cluster's name.
        group: For workers, their worker group.
        owner: The user whose request it is.
        backend: Where it is to run.
        place: From 1, among those that wait for the same quota. It can rise too, when a user comes
            who has had less. It is None while the backend is drained.
        waiting: What it waits for, in sentences.
        needs: Its `clusters`, `workers`, `cores`, `memory` in bytes, and `gpus`.
    """

    kind: str
    name: str
    group: str | None
    owner: str
    backend: str
    place: int | None
    waiting: str
    needs: dict[str, float]
