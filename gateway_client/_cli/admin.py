"""The admins' commands for the overview and for the config."""

from collections.abc import Mapping
from typing import Any

import click

from .._api import Api
from . import output
from .app import command, json_option

_GIB = 2**30


@command("overview")
@click.option(
    "--days",
    type=click.IntRange(1, 366),
    help="How far back waste and failures are counted. By default 7.",
)
@json_option
async def overview(api: Api, days: int | None, as_json: bool) -> None:
    """For admins: show each backend's load, the clusters that waste most, and failures."""
    report = await api.call("GET", "/overview", query={"days": days})
    if as_json:
        output.print_json(report)
        return
    headings = "BACKEND", "CORES HELD", "USED", "GIB HELD", "USED", "GPUS HELD", "IN LINE"
    output.print_list(None, False, headings, map(_load, report["backends"]), "")
    click.echo()
    wasteful = (
        [
            one["name"],
            one["owner"],
            one["status"],
            f"{one['unused_core_hours']:,.2f}",
            f"{one['unused_memory_gib_hours']:,.2f}",
            " ".join(one["advice"]),
        ]
        for one in report["wasteful"]
    )
    waste_headings = "CLUSTER", "OWNER", "STATUS", "UNUSED CORE HOURS", "GIB HOURS", "ADVICE"
    output.print_list(None, False, waste_headings, wasteful, "No waste has been measured.")
    click.echo()
    failures = ([f["code"], f["kind"], str(f["count"]), f["example"]] for f in report["failures"])
    failure_headings = "FAILURE", "OF A", "TIMES", "FOR EXAMPLE"
    output.print_list(None, False, failure_headings, failures, "Nothing has failed.")


def _load(one: Mapping[str, Any]) -> list[str]:
    def held(key: str, unit: int = 1) -> str:
        amounts = filter(lambda n: n is not None, (one["held"][key], one["capacity"].get(key)))
        return " of ".join(f"{amount / unit:g}" for amount in amounts)

    return [
        one["name"],
        *(held("cores"), f"{one['cpu']:.1f}"),
        *(held("memory", _GIB), f"{one['memory'] / _GIB:.1f}"),
        held("gpus"),
        f"{one['waiting']}, for {one['waiting_cores']:g} cores" if one["waiting"] else "0",
    ]


@command("reload")
@click.option("--status", is_flag=True, help="Only show how the latest reload went.")
@json_option
async def reload(api: Api, status: bool, as_json: bool) -> None:
    """For admins: have every replica of the gateway read its config again.

    A bad config changes nothing. The exit status is 1 if a replica has refused its config, or if
    the replicas' configs differ.
    """
    report = await (api.call("GET", "/config") if status else api.call("POST", "/config/reload"))
    if as_json:
        output.print_json(report)
    else:
        for replica in report["replicas"]:
            fields = {
                "Replica": f"{replica['name']} on {replica['host']}",
                "Loaded": output.local_time(replica["loaded_at"]) or "It is too old to reload.",
                "Changed": ", ".join(replica["changed"]) or "nothing",
                "Restart": (rest := ", ".join(replica["needs_restart"])) and f"to change {rest}",
                "Refused": replica["problem"],
            }
            output.print_fields(fields)
    if differences := ", ".join(report["differences"]):
        raise click.ClickException(output.printable(f"The replicas differ in {differences}."))
    if any(replica["problem"] for replica in report["replicas"]):
        raise click.ClickException("A replica has kept its old config.")
