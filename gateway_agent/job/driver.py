"""The driver's process: it checks in, runs the user's program, and reports how that ended."""

from __future__ import annotations

import json
import shutil
import signal
import sys
import uuid
from pathlib import Path
from typing import Any

from ..member import MemberContext
from ..output import drain_output
from ..requests import Gateway, Refused
from .command import Command
from .ending import LONGEST_CAUSE, Ending
from .files import fetch_files
from .item_runners import item_runner
from .map_driver import run_items
from .outputs import Outputs
from .use import reporting_use

# A replica of the first release may be the one that gives the orders.
_UNLESS_GIVEN: dict[str, Any] = {"outputs": [], "outputs_of": [], "map": None}


def main() -> None:
    # With this status the backend can say why the driver ended. Without a handler, the first
    # process of a container would ignore the signal.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    member = MemberContext()
    settings = member.settings("agent.json")
    gateway = Gateway(settings, "driver", f"drivers/{settings['cluster']}")
    orders = _UNLESS_GIVEN | json.loads(gateway.send("POST", f"?instance={uuid.uuid4().hex}"))
    gateway.addresses.learn(orders["urls"])
    try:
        fetch_files(gateway, orders, member.scratch)
    except OSError as error:
        cause = f"This node cannot store the job's files: {error.strerror}."
        ending = Ending(1, has_run=False, cause=cause)
    else:
        with reporting_use(gateway):
            ending = _run(gateway, orders, member)
    finally:
        shutil.rmtree(member.scratch / "work", ignore_errors=True)
    if not ending.has_run:
        print(ending.cause, file=sys.stderr)
    drain_output()
    _report(gateway, ending, member.scratch, orders["largest_result"])


def _run(gateway: Gateway, orders: dict[str, Any], member: MemberContext) -> Ending:
    try:
        command = Command(orders, member)
        runner = item_runner(command) if orders["map"] else None
    except SystemExit as refusal:
        if not isinstance(refusal.code, str):
            raise  # The driver is being stopped.
        return Ending(1, has_run=False, is_final=True, cause=refusal.code)
    outputs = Outputs(gateway, orders, command.work)
    if runner:
        return run_items(gateway, orders, runner, outputs)
    ending = command.run()
    if (lost := outputs.keep()) and ending.exit_status == 0:
        return Ending(0, "outputs_lost", cause=lost)
    return ending


def _report(gateway: Gateway, ending: Ending, scratch: Path, largest: int) -> None:
    result, format = scratch / "result", scratch / "result-format"
    if ending.exit_status == 0 and not ending.problem and result.is_file():
        if (size := result.stat().st_size) <= largest:
            ending.format = format.read_text() if format.exists() else "bytes"
            try:
                gateway.send("PUT", f"/ending?{ending.query()}", result)
                return
            except Refused as refusal:
                if refusal.status != 413:
                    raise
        ending = Ending(0, "result_too_large", result_size=size)
    cause = ending.cause.encode(errors="replace")[: min(LONGEST_CAUSE, largest)]
    gateway.send("PUT", f"/ending?{ending.query()}", cause)
