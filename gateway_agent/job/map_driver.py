"""What a map's driver does: it runs items until the gateway has no more."""

from __future__ import annotations

import base64
import contextlib
import hashlib
import sys
import time
from typing import Any

from ..requests import Gateway, Refused
from ..uploads import upload
from ..words import format_size
from .ending import LONGEST_CAUSE, MOST_ITEMS, Ending
from .item_queue import ItemQueue
from .item_runners import ItemRunner, Outcome
from .outputs import Outputs

_LARGEST_IN_A_REPORT = 32 * 1024


def run_items(
    gateway: Gateway, orders: dict[str, Any], runner: ItemRunner, outputs: Outputs
) -> Ending:
    with contextlib.closing(runner):
        if runner.count > MOST_ITEMS:
            cause = f"A map has up to {MOST_ITEMS:,} items, not {runner.count:,}."
            return Ending(1, has_run=False, is_final=True, cause=cause)
        queue = ItemQueue(gateway, runner.count)
        try:
            while (index := queue.take()) is not None:
                outcome = _with_retries(runner, index, orders)
                if (lost := outputs.keep(index)) and not outcome.failure:
                    outcome = Outcome(lost)
                queue.finish(_report(gateway, index, outcome, orders["largest_result"]))
        except Refused as refusal:  # Its owner's storage is full, or the map is being stopped.
            return Ending(1, has_run=False, is_final=True, cause=refusal.reason)
    return Ending(0)


def _with_retries(runner: ItemRunner, index: int, orders: dict[str, Any]) -> Outcome:
    retries = orders["map"]["retries"]
    for number in range(1, retries["count"] + 2):
        if number > 1:
            time.sleep(retries["interval"])
        variables = {"CLUSTER_GATEWAY_ITEM": str(index), "CLUSTER_GATEWAY_ATTEMPT": str(number)}
        if not (outcome := runner.run(index, variables)).failure:
            break
        print(f"Item {index} failed. {outcome.failure}", file=sys.stderr)
    return outcome


def _report(gateway: Gateway, index: int, outcome: Outcome, largest: int) -> dict[str, Any]:
    failure, format, data = outcome
    if len(data) > largest:
        failure = failure or f"Its result is larger than {format_size(largest)}."
        format, data = None, b""
    if failure:  # Cutting bytes also drops what JSON could not carry.
        failure = failure.encode(errors="replace")[:LONGEST_CAUSE].decode(errors="ignore")
    report = {"index": index, "failure": failure, "format": format}
    if len(data) <= _LARGEST_IN_A_REPORT:
        return {**report, "data": base64.b64encode(data).decode()}
    sha256 = hashlib.sha256(data).hexdigest()
    upload(gateway, sha256, len(data), lambda position, count: data[position : position + count])
    return {**report, "sha256": sha256}
