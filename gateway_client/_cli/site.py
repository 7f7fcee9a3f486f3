"""Quotas, usage, the audit trail and backends."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

import click

from .._api import Api
from .._transport.window import Window
from . import output
from .app import command, json_option
from .time_options import MOMENT, UTC_DAY, window_options

_user_option = click.option("--of", "user", metavar="USER", help="For admins: show only this user.")


@command("quota")
@json_option
async def quota(api: Api, as_json: bool) -> None:
    """Show your quotas, and how much of each is in use."""
    quotas = (await api.call("GET", "/quotas"))["items"]

    def cell(one: Mapping[str, Any], key: str) -> str:
        amounts = [one["used"][key], *([one["limits"][key]] if key in one["limits"] else [])]
        return " of ".join(f"{n / 2**30:g} GiB" if key == "memory" else f"{n:g}" for n in amounts)

    keys = "clusters", "workers", "cores", "memory", "gpus"
    rows = ((f"{q['kind']} {q['name']}", *(cell(q, key) for key in keys)) for q in quotas)
    output.print_list(quotas, as_json, ("QUOTA", *map(str.upper, keys)), rows, "")


@command("usage")
@click.option(
    "--by",
    help="What to total by, separated by commas: user (the default), group, backend, day, "
    "week, month, year or tag:NAME.",
)
@click.option(
    "--since",
    type=UTC_DAY,
    help="The first day, in UTC: a date such as 2027-01-31, today, yesterday, or how long ago, "
    "such as 7d. By default 29 days ago.",
)
@click.option("--until", type=UTC_DAY, help="The last day, written likewise. By default today.")
@_user_option
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, for a spreadsheet.")
@json_option
async def usage(api: Api, as_csv: bool, as_json: bool, **query: Any) -> None:
    """Show the hours of cores, memory and GPUs that you have held, and their cost.

    An admin sees those of all users.
    """
    if as_csv:
        click.echo(await api.usage_csv(query), nl=False)
        return
    report = await api.call("GET", "/usage", query=query)
    items = report["items"]
    headings = [name.upper().replace("_", " ") for name in next(iter(items), ())]
    headings = [
        output.printable(f"{h} IN {report['currency']}") if h == "COST" else h for h in headings
    ]
    rows = ([v if isinstance(v, str) else f"{v:,.3f}" for v in item.values()] for item in items)
    nothing = f"No usage from {report['since']} to {report['until']}."
    output.print_list(report, as_json, headings, rows, nothing)


@command("audit")
@_user_option
@click.option(
    "--user-contains",
    metavar="TEXT",
    help="Show only the changes by, or to the things of, users with this text in their names.",
)
@click.option("--cluster", help="Show only the changes to the clusters with this name or alias.")
@window_options("entries")
@click.option("--before", type=MOMENT, help="List only the entries before then, written likewise.")
@json_option
async def audit(
    api: Api,
    limit: int | None,
    since: datetime | None,
    before: datetime | None,
    as_json: bool,
    **query: Any,
) -> None:
    """Show who has lately changed your clusters, jobs and tokens.

    An admin sees the changes for all users. Without --limit or --since, the latest 50 are shown.
    """
    entries = await api.audit(query, Window(limit or (None if since else 50), since), before)

    def row(entry: Mapping[str, Any]) -> Sequence[str]:
        cluster = entry["cluster"] or ""
        if alias := entry.get("alias"):  # The first release has none.
            cluster += f" ({alias})"
        people = entry["actor"] or "(gateway)", entry["owner"] or ""
        return output.local_time(entry["time"]), *people, cluster, entry["message"]

    headings = "TIME", "WHO", "OWNER", "CLUSTER", "WHAT"
    output.print_list(entries, as_json, headings, map(row, entries), "No entries.")


@command("backends")
@json_option
async def backends(api: Api, as_json: bool) -> None:
    """List the backends on which you may run clusters."""
    _print_backends((await api.call("GET", "/backends"))["items"], as_json)


@command("drain")
@click.argument("backend")
@click.option("--reason", default="", help="Why it is drained, for the users who are refused.")
@click.option("--stop", is_flag=True, help="Also stop the clusters that run on it.")
@click.option("--off", is_flag=True, help="End the drain, so that it takes work again.")
@json_option
async def drain(api: Api, backend: str, reason: str, stop: bool, off: bool, as_json: bool) -> None:
    """For admins: close BACKEND to new clusters and workers."""
    if off and (stop or reason):
        raise click.UsageError("--off takes neither --stop nor --reason.")
    method, body = ("DELETE", None) if off else ("PUT", {"reason": reason, "stop": stop})
    _print_backends([await api.call(method, "/backends", backend, "drain", body=body)], as_json)


def _open_in_words(backend: Mapping[str, Any]) -> str:
    pools = backend.get("warm_pools", ())  # The first release has none.
    fills = (f"{pool['name']}: {pool['ready']} of {pool['size']} spares ready" for pool in pools)
    return ". ".join(["open", *fills])


def _print_backends(found: Sequence[Mapping[str, Any]], as_json: bool) -> None:
    rows = (
        (
            *(b["name"], b["kind"], str(b["clusters"]), ", ".join(b["allowed_groups"]) or "all"),
            f"draining. {b['drain']['reason']}" if b["drain"] else _open_in_words(b),
        )
        for b in found
    )
    headings = "BACKEND", "KIND", "CLUSTERS", "GROUPS", "STATE"
    output.print_list(found, as_json, headings, rows, "No backend is open to you.")
