"""The commands for clusters."""

import codecs
from typing import Any

import click

from .._api import Api
from .._api.api import in_line
from .._clusters.request import create_cluster, create_request, hourly_price
from .._clusters.waiting import until_running, until_workers
from .._cost import money
from .._engines import conf_keywords
from .._member_reports import parse_member
from .._reports import ClusterReport
from .._software import SoftwareChoice
from .._transport.window import Window
from . import output
from .app import command, json_option, name_argument
from .costs import tag_option
from .line import line_option
from .option_parsing import parse_groups, parse_options, parse_pairs
from .secrets import parse_secrets, secret_file_option, secret_option
from .software import py_file_option, software_option, software_source
from .time_options import window_options
from .use import print_advice, print_use, use_of

_group_option = click.option(
    "-g", "--group", help="The worker group to change. By default the first."
)
_COUNT = click.IntRange(min=0)


@command("create")
@click.argument("alias", required=False)
@click.option("-n", "--workers", type=_COUNT, default=0, help="How many workers to start with.")
@click.option("-b", "--backend", help="Where it runs; see `gateway backends`.")
@click.option(
    "-o",
    "--option",
    "assignments",
    multiple=True,
    metavar="NAME=VALUE",
    help="Set a cluster option; see `gateway options`. For one key of a mapping, write "
    "NAME.KEY=VALUE. Repeatable.",
)
@click.option(
    "-g",
    "--group",
    "groups",
    multiple=True,
    metavar="'NAME [COUNT] [OPTION=VALUE]...'",
    help="Add a group of workers with options of its own, as in 'gpu 2 worker_gpus=1'. "
    "It may name another backend, or several to fill in order: 'burst 9 backend=onprem,cloud'. "
    "Repeatable.",
)
@click.option(
    "--engine", default="dask", help="What the cluster runs: dask (the default) or spark."
)
@click.option(
    "--conf",
    multiple=True,
    metavar="NAME=VALUE",
    help="Set one of the engine's settings. Repeatable.",
)
@software_option
@py_file_option
@secret_option
@secret_file_option
@tag_option
@line_option
@click.option("--price", is_flag=True, help="Only print what an hour of it would cost.")
@click.option(
    "--wait/--no-wait",
    default=True,
    help="Whether to wait until the scheduler and the workers are ready. By default it does.",
)
@json_option
async def create(
    api: Api,
    alias: str | None,
    workers: int,
    backend: str | None,
    assignments: tuple[str, ...],
    groups: tuple[str, ...],
    engine: str,
    conf: tuple[str, ...],
    software_items: tuple[str, ...],
    py_files: tuple[str, ...],
    wait: bool,
    wait_in_line: bool,
    tags: dict[str, str] | None,
    price: bool,
    as_json: bool,
    **secrets: tuple[str, ...],
) -> None:
    """Create a cluster and print its name.

    ALIAS is a name of your choice for it. If you already have a cluster with that alias, you get
    that cluster and no new one. A cluster runs until you stop it or it has been idle for too long.
    """
    fields = await api.option_fields(backend) if assignments else []
    chosen = parse_options(assignments, fields)
    chosen |= {"backend": backend} if backend else {}
    chosen |= {"engine": engine}
    chosen |= conf_keywords(engine, parse_pairs("--conf", conf))
    software = SoftwareChoice(await software_source(api, software_items), py_files or None)
    request = create_request(
        None, chosen, workers, await parse_groups(api, groups, backend), software
    )
    request |= in_line(wait_in_line)
    request |= {field: parse_secrets(given) for field, given in secrets.items() if given}
    request |= {"tags": tags} if tags else {}
    if price:
        _print_price(*await hourly_price(api, request), as_json)
        return
    report = await create_cluster(api, request | {"alias": alias})
    if not as_json:
        click.echo(report.name)
    if wait:
        report = await _until_scaled(api, await until_running(api, report))
    if as_json:
        output.print_json(output.cluster_json(report))


@command("options")
@click.option("-b", "--backend", help="List only the options of this backend.")
@json_option
async def options(api: Api, backend: str | None, as_json: bool) -> None:
    """List the cluster options that you may set with `create -o`."""
    (output.print_json if as_json else output.print_options)(await api.option_fields(backend))


@command("list")
@click.option("-a", "--all", "everything", is_flag=True, help="Include clusters that have ended.")
@click.option("--status", help="List only these statuses, separated by commas.")
@click.option(
    "--shared", "scope", flag_value="shared", help="List the clusters that others share with you."
)
@click.option(
    "--all-users", "scope", flag_value="all", help="For admins: list all users' clusters."
)
@click.option("--owner", help="For admins: list this user's clusters.")
@window_options("clusters")
@json_option
async def list_clusters(
    api: Api,
    everything: bool,
    status: str | None,
    scope: str | None,
    owner: str | None,
    as_json: bool,
    **window: Any,
) -> None:
    """List your clusters, oldest first."""
    status = status or ("all" if everything else None)
    reports = await api.list_clusters(status, scope, owner, Window(**window))
    if as_json:
        output.print_json([output.cluster_json(report) for report in reports])
    else:
        output.print_clusters(reports, with_owners=bool(scope or owner))


@command("show")
@name_argument
@json_option
async def show(api: Api, name: str, as_json: bool) -> None:
    """Show a cluster, its workers, what they have used and, if it has ended, why."""
    report = await api.get(name)
    members, use = await api.members(report.name), await use_of(api, "/clusters", report.name)
    if as_json:
        output.print_json(output.cluster_json(report) | {"members": members, "use": use})
    else:
        output.print_cluster(report, [parse_member(raw, report) for raw in members])
        print_use(use)


@command("scale")
@name_argument
@click.argument("count", type=_COUNT, required=False)
@click.option("--cores", help="Instead of COUNT: ask for enough workers to have this many cores.")
@click.option(
    "--memory",
    help="Instead of COUNT: ask for enough workers to have this much memory, such as '200 GB'.",
)
@_group_option
@line_option
@click.option("--wait", is_flag=True, help="Wait until that many workers are ready.")
@json_option
async def scale(
    api: Api, name: str, count: int | None, wait: bool, as_json: bool, **more: Any
) -> None:
    """Set a cluster's number of workers to COUNT.

    A cluster that adapts stops doing so.
    """
    report = await api.scale(name, count, **more)
    _print_one(await _until_scaled(api, report) if wait else report, as_json)


@command("adapt")
@name_argument
@click.option("--minimum", "--min", type=_COUNT, help="The fewest workers. By default 0.")
@click.option(
    "--maximum",
    "--max",
    type=_COUNT,
    help="The most workers. By default as many as the admin allows.",
)
@click.option("--off", is_flag=True, help="Stop adapting, and keep the present number of workers.")
@_group_option
@json_option
async def adapt(
    api: Api,
    name: str,
    minimum: int | None,
    maximum: int | None,
    off: bool,
    group: str | None,
    as_json: bool,
) -> None:
    """Let a cluster's number of workers follow its load."""
    _print_one(await api.adapt(name, minimum, maximum, not off, group), as_json)


@command("logs")
@name_argument
@click.argument("member", default="scheduler")
@click.option("-n", "--tail", type=_COUNT, help="Print only this many of the last lines.")
@click.option("-f", "--follow", is_flag=True, help="Keep printing until that process ends.")
@json_option
async def logs(
    api: Api, name: str, member: str, tail: int | None, follow: bool, as_json: bool
) -> None:
    """Print the output of a cluster's scheduler or of one worker.

    MEMBER is scheduler (the default), or a worker's name such as worker-1; see `gateway show`.
    """

    def emit(text: str) -> None:
        if as_json:
            output.print_json_line({"member": member, "text": text})
        else:
            output.print_log(text)

    if not follow:
        emit(await api.log(name, member, tail))
        return
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    async for chunk in api.follow_log(name, member, tail):
        emit(decoder.decode(chunk))


@command("events")
@name_argument
@click.option("-f", "--follow", is_flag=True, help="Keep printing until the cluster ends.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object on each line.")
async def events(api: Api, name: str, follow: bool, as_json: bool) -> None:
    """Print a cluster's history."""
    if follow:
        async for event in api.follow_events(name):
            output.print_event(event, as_json)
    else:
        for event in await api.events(name):
            output.print_event(event, as_json)


@command("share")
@name_argument
@click.argument("user", required=False)
@click.option("--group", help="The name of a group of users, instead of USER.")
@click.option(
    "--use",
    is_flag=True,
    help="Let them also scale the cluster and run code on it as you. Only stopping the cluster "
    "revokes the credentials that they fetch.",
)
@json_option
async def share(
    api: Api, name: str, user: str | None, group: str | None, use: bool, as_json: bool
) -> None:
    """Let USER view a cluster, with its logs and dashboard."""
    _print_shares(await api.share(name, user, group, "use" if use else "view"), as_json)


@command("unshare")
@name_argument
@click.argument("user", required=False)
@click.option("--group", help="The name of a group of users, instead of USER.")
@json_option
async def unshare(api: Api, name: str, user: str | None, group: str | None, as_json: bool) -> None:
    """Take back USER's access to a cluster."""
    _print_shares(await api.unshare(name, user, group), as_json)


@command("stop")
@click.option("--reason", help="Why you stop it, for its owner to read.")
@click.argument("names", metavar="CLUSTER...", nargs=-1, required=True)
@click.option("--wait", is_flag=True, help="Wait until the clusters have ended.")
@json_option
async def stop(
    api: Api, names: tuple[str, ...], reason: str | None, wait: bool, as_json: bool
) -> None:
    """Stop clusters. Their events and last output stay readable."""
    # All are looked up first, so that a mistyped name stops none of them.
    found = [await api.get(name) for name in names]
    reports = [await api.stop(report.name, reason) for report in found]
    for index in range(len(reports)):
        while wait and reports[index].stop_time is None:
            reports[index] = await api.next_report(reports[index])
    if as_json:
        output.print_json([output.cluster_json(report) for report in reports])
    else:
        output.print_clusters(reports)
        if len(reports) == 1:
            print_advice(await use_of(api, "/clusters", reports[0].name), err=True)


def _print_price(hourly: float | None, currency: str, as_json: bool) -> None:
    if as_json:
        output.print_json({"hourly": hourly, "currency": currency})
    elif hourly is None:
        click.echo("This gateway has no prices.")
    else:
        click.echo(output.printable(f"{money(hourly, currency)} an hour"))


async def _until_scaled(api: Api, report: ClusterReport) -> ClusterReport:
    """Joined workers do not count, since they come and go as their machines please."""
    wanted = sum((g.target + g.awaited) * g.processes for g in report.groups if not g.is_joined)
    report = await until_workers(api, report.name, wanted, None, with_joined=False)
    while report.reason is None and any(
        g.running > g.target and not g.is_joined for g in report.groups
    ):
        report = await api.next_report(report)
    return report


def _print_shares(report: ClusterReport, as_json: bool) -> None:
    if as_json:
        output.print_json(output.cluster_json(report))
    else:
        shares = output.describe_shares(report) or "nobody"
        click.echo(output.printable(f"{report.name} is shared with {shares}."))


def _print_one(report: ClusterReport, as_json: bool) -> None:
    if as_json:
        output.print_json(output.cluster_json(report))
    else:
        output.print_clusters([report])
