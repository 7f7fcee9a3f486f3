"""What members really use, over all their time, in a bounded number of samples.

The member that measures keeps the history and sends it whole. So it has no gap while the gateway
is away, and any replica can store it.
"""

from __future__ import annotations

import json
import math
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

MOST_SAMPLES = 120
USE_PREFIX = '{"use":'
"""Every message with a history begins so, and no report does."""

MEANS = "workers", "idle", "cores", "cpu", "memory_limit", "gpus", "gpu", "running", "waiting"
PEAKS = "memory", "spilled"
TOTALS = "seconds", "finished"

_FIRST_STEP = 2
_SHORTEST_PAUSE, _LONGEST_PAUSE = 3, 60

Sample = dict[str, float]
"""By the names above, which the gateway's API explains. What was not measured is left out."""


class Reading(NamedTuple):
    sample: Sample
    groups: Mapping[str, Mapping[str, float]] = {}
    """By group: the `cpu` and `memory` of all its workers, and the `peak` of one's memory."""


class UseHistory:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._began = self.read_at = self._sent_at = clock()
        self._samples: list[Sample] = []
        self._step: float = _FIRST_STEP
        self._groups: dict[str, Mapping[str, float]] = {}
        self._has_news = False

    def add(self, reading: Reading) -> None:
        """The reading stands for the time since the one before."""
        now, samples = self._clock(), self._samples
        sample, self.read_at = {**reading.sample, "seconds": now - self.read_at}, now
        if samples and samples[-1]["seconds"] < self._step:
            samples[-1] = _merged([samples[-1], sample])
        else:
            samples.append(sample)
        if len(samples) > MOST_SAMPLES:
            self._samples = [_merged(samples[at : at + 2]) for at in range(0, len(samples), 2)]
            self._step *= 2
        for name in {*self._groups, *reading.groups}:
            before, latest = self._groups.get(name, {}).get("peak", 0), reading.groups.get(name, {})
            self._groups[name] = {**latest, "peak": max(before, latest.get("peak", 0))}
            # A member may be stopped at any moment, and advice on memory must know its peak.
            self._has_news |= self._groups[name]["peak"] > 1.1 * before

    @property
    def is_due(self) -> bool:
        """At most a tenth of a history is unsent, so that is all that a stop can lose."""
        pause = 0 if self._has_news else min((self._sent_at - self._began) / 10, _LONGEST_PAUSE)
        return self.read_at - self._sent_at >= max(pause, _SHORTEST_PAUSE)

    def message(self) -> str:
        """Return the whole history, which then counts as sent."""
        self._sent_at, self._has_news = self.read_at, False
        names = [one for one in (*MEANS, *PEAKS, *TOTALS) if any(one in s for s in self._samples)]
        series = {name: [_short(one.get(name)) for one in self._samples] for name in names}
        return json.dumps(
            {"use": {"series": series, "groups": self._groups}}, separators=(",", ":")
        )


def _merged(samples: list[Sample]) -> Sample:
    merged = {}
    for name in {name for sample in samples for name in sample}:
        known = [(sample[name], sample["seconds"]) for sample in samples if name in sample]
        if name in PEAKS:
            merged[name] = max(value for value, _ in known)
        elif name in TOTALS:
            merged[name] = sum(value for value, _ in known)
        else:
            span = sum(seconds for _, seconds in known)
            merged[name] = sum(value * seconds for value, seconds in known) / (span or 1)
    return merged


def _short(value: float | None) -> float | None:
    if value is None or not math.isfinite(value):
        return None
    return round(value) if value >= 1000 else max(round(value, 3), 0)
