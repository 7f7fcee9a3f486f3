"""Tables for people and JSON for scripts."""

import json
import re
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from datetime import datetime
from typing import Any

import click

from .._member_reports import MemberReport
from .._reports import ClusterReport, Event, WorkerGroup, describe_backends

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: object) -> str:
    """Remove the control characters with which others' text could steer the terminal."""
    return _CONTROL.sub("", str(text))


def print_warning(text: object) -> None:
    click.echo(printable(f"Warning: {text}"), err=True)


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2))


def print_json_line(value: Any) -> None:
    click.echo(json.dumps(value))


def print_log(text: str, *, err: bool = False) -> None:
    stream = sys.stderr if err else sys.stdout
    click.echo(printable(text) if stream.isatty() else text, nl=False, color=True, err=err)


def cluster_json(report: ClusterReport) -> dict[str, Any]:
    links = {"scheduler_address": report.scheduler_address, "dashboard_link": report.dashboard_link}
    return {**report._raw, **links}


def print_event(event: Event, as_json: bool) -> None:
    if as_json:
        print_json_line(asdict(event) | {"time": event.time.astimezone().isoformat()})
    else:
        click.echo(printable(event))


def print_list(
    raw: Any, as_json: bool, headings: Sequence[str], rows: Iterable[Sequence[str]], if_empty: str
) -> None:
    if as_json:
        print_json(raw)
    elif rows := list(rows):
        _print_table(headings, rows)
    else:
        click.echo(if_empty)


def print_fields(fields: Mapping[str, object]) -> None:
    for label, value in fields.items():
        if value:
            click.echo(f"{label:<11}{printable(value).strip()}")


def local_time(text: str | None) -> str:
    return f"{datetime.fromisoformat(text).astimezone():%Y-%m-%d %H:%M:%S}" if text else ""


def describe_shares(report: ClusterReport) -> str:
    return ", ".join(f"the {s.kind} {s.name} (to {s.access})" for s in report.shares)


def describe_tags(tags: Mapping[str, str]) -> str:
    return ", ".join(f"{name}={value}" for name, value in tags.items())


def print_clusters(reports: Sequence[ClusterReport], *, with_owners: bool = False) -> None:
    if not reports:
        click.echo("No clusters.")
        return
    rows = [
        [
            r.name,
            r.alias or (f"(job {r.job})" if r.job else ""),
            r.status.name.lower(),
            r.backend,
            _workers(r),
            age(r.start_time),
        ]
        for r in reports
    ]
    headings = ["NAME", "ALIAS", "STATUS", "BACKEND", "WORKERS", "AGE"]
    if with_owners:
        insert_owners(headings, rows, [r.owner for r in reports])
    _print_table(headings, rows)


def insert_owners(headings: list[str], rows: Iterable[list[str]], owners: Iterable[str]) -> None:
    """Add the owners to a table, as its second column."""
    headings.insert(1, "OWNER")
    for row, owner in zip(rows, owners, strict=True):
        row.insert(1, owner)


def print_cluster(report: ClusterReport, members: Sequence[MemberReport]) -> None:
    fields = {
        "Name": report.name,
        "Alias": report.alias,
        "Owner": report.owner,
        "Shared": describe_shares(report),
        "Status": f"{report.status.name.lower()} {report.waiting or ''}",
        "Backend": report.backend,
        "Engine": report.engine,
        "For job": report.job,
        "Build": (report._raw.get("software") or {}).get("build"),
        "Secrets": ", ".join(report._raw.get("secrets", ())),
        "Tags": describe_tags(report.tags),
        "Cost": report.cost,
        "Created": f"{report.start_time:%Y-%m-%d %H:%M:%S}",
        "Ended": report.stop_time and f"{report.stop_time:%Y-%m-%d %H:%M:%S}",
        "Workers": f"\n{'':11}".join(
            _group_prefix(report, g) + _describe_group(report, g) for g in report.groups
        ),
        "In line": next((group.waiting for group in report.groups if group.awaited), None),
        "Limited": next((group.limited for group in report.groups if group.limited), None),
        "Dashboard": report.dashboard_link,
        "Notice": report.notice,
        "Reason": report.reason,
        "Problem": next((group.problem for group in report.groups if group.problem), None),
    }
    print_fields(fields)
    if members:
        click.echo()
        notes = [m.reason.message if m.reason else m.waiting or "" for m in members]
        rows = [
            (m.name, m.phase, m.backend, m.host or "", note)
            for m, note in zip(members, notes, strict=True)
        ]
        _print_table(("MEMBER", "PHASE", "BACKEND", "HOST", "NOTE"), rows)


def print_options(fields: Iterable[Mapping[str, Any]]) -> None:
    def takes(field: Mapping[str, Any]) -> str:
        spec = field["spec"]
        bounds = [f"{end} {spec[end]}" for end in ("min", "max") if spec.get(end) is not None]
        return ", ".join(spec.get("options") or [field.get("format", spec["type"]), *bounds])

    rows = [(f["field"], takes(f), json.dumps(f["default"]), f["label"] or "") for f in fields]
    if rows:
        _print_table(("OPTION", "TAKES", "DEFAULT", "ABOUT"), rows)
    else:
        click.echo("This gateway offers no options.")


def _describe_group(report: ClusterReport, group: WorkerGroup) -> str:
    from dask.utils import format_bytes

    bounds = "" if group.minimum is None else f", adapting from {group.minimum} to {group.maximum}"
    cores = "1 core" if group.cores == 1 else f"{group.cores:g} cores"
    gpus = "1 GPU" if group.gpus == 1 else f"{group.gpus} GPUs"
    processors = f"{cores}, {gpus}" if group.gpus else cores
    shape = f"{processors} and {format_bytes(group.memory)}"
    where = f"; on {backends}" if (backends := describe_backends(report, group)) else ""
    awaited = f", and {group.awaited} more in line" if group.awaited else ""
    return f"{group.running} of {group.target}{awaited}{bounds}; each has {shape}{where}"


def _group_prefix(report: ClusterReport, group: WorkerGroup) -> str:
    return f"{group.name}: " if len(report.groups) > 1 else ""


def _workers(report: ClusterReport) -> str:
    if report.reason:
        return ""
    return ", ".join(
        f"{_group_prefix(report, g)}{g.running}/{g.target}"
        + ("" if g.minimum is None else f" ({g.minimum}-{g.maximum})")
        for g in report.groups
    )


def age(since: datetime) -> str:
    seconds = max(0, (datetime.now() - since).total_seconds())
    for length, unit in ((86400, "d"), (3600, "h"), (60, "m")):
        if seconds >= length:
            return f"{seconds // length:.0f}{unit}"
    return f"{seconds:.0f}s"


def _print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Rich takes long to load, and is needed only for text that must be folded or measured."""
    table = [headings, *([printable(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)) for row in table]
    fits = not sys.stdout.isatty() or len(lines[0]) <= shutil.get_terminal_size().columns
    if fits and all(line.isascii() and line.isprintable() for line in lines):
        click.echo("\n".join([click.style(lines[0], bold=True), *lines[1:]]))
    else:
        _print_with_rich(headings, table[1:])


def _print_with_rich(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    first, *others = headings
    columns = [Column(first, no_wrap=True), *(Column(name, overflow="fold") for name in others)]
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(cell) for cell in row))
    console = Console()
    # A pipe has no width, and a row should stay one line for grep.
    (console if console.is_terminal else Console(width=10_000)).print(table)
