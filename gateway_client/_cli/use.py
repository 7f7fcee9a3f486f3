"""Shows what a cluster or job has really used, as lines of bars."""

import bisect
import contextlib
import itertools
import math
import sys
from collections.abc import Sequence
from typing import Any

import click

from gateway_agent.words import format_size

from .._api import Api
from .._errors import GatewayError
from .._use_reports import UseHistory, parse_use
from . import output

_WIDTH = 40
_BARS, _PLAIN_BARS = "·▁▂▃▄▅▆▇█", "_.:-=+*#@"
# Each row has its series, and the one that says how much was held.
_ROWS = {
    "CPU": ("cpu", "cores"),
    "Memory": ("memory", "memory_limit"),
    "GPU": ("gpu", "gpus"),
    "Spilled": ("spilled", None),
    "Tasks": ("running", None),
}


async def use_of(
    api: Api, route: str, name: str, owner: str | None = None
) -> dict[str, Any] | None:
    """An older gateway has no such route, and the rest of what is shown does not depend on it."""
    with contextlib.suppress(GatewayError):
        return await api.call("GET", route, name, "use", query={"owner": owner})
    return None


def print_use(raw: dict[str, Any] | None) -> None:
    if raw is None:
        return
    report = parse_use(raw)
    for whose, history in (("the driver", report.driver), ("workers", report.workers)):
        if history and (rows := _rows(history)):
            click.echo(f"\nUsed by {whose}, since {history.began_at:%Y-%m-%d %H:%M:%S}:")
            output.print_fields(rows)
    print_advice(raw)


def print_advice(raw: dict[str, Any] | None, *, err: bool = False) -> None:
    for sentence in raw["advice"] if raw else ():
        click.echo(output.printable(f"{'Advice':<11}{sentence}"), err=err)


def _rows(history: UseHistory) -> dict[str, str]:
    series = {name: [v or 0 for v in values] for name, values in history.series.items()}
    rows, seconds = {}, series["seconds"]
    for label, (used, held) in _ROWS.items():
        most, limit = max(series.get(used, [0])), max(series.get(held or "", [0]))
        if used in series and (most or limit):
            is_size = used in ("memory", "spilled")
            amounts = [format_size(int(n)) if is_size else f"{n:.3g}" for n in (most, limit) if n]
            words = " of ".join(amounts if most else ["0", *amounts])
            rows[label] = f"{_bars(series[used], seconds, max(most, limit))}  at most {words}"
    if finished := sum(series.get("finished", ())):
        rows["Finished"] = f"{finished:,.0f} tasks"
    return rows


def _bars(values: Sequence[float], seconds: Sequence[float], top: float) -> str:
    """Each bar has the highest sample of its time, so that no peak is lost."""
    bars = _BARS if (sys.stdout.encoding or "").lower().startswith("utf") else _PLAIN_BARS
    ends = list(itertools.accumulate(seconds))
    edges = [bisect.bisect_left(ends, ends[-1] * at / _WIDTH) for at in range(_WIDTH + 1)]
    highest = (max(values[first : last + 1]) for first, last in itertools.pairwise(edges))
    return "".join(bars[math.ceil(round(value / top, 2) * (len(bars) - 1))] for value in highest)
