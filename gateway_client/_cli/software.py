"""The commands for software and its builds."""

import difflib
from collections.abc import Sequence
from typing import Any

import click

from .._api import Api
from .._engines import find_engine
from .._software import SoftwareChoice, SoftwareSource, sync_cluster
from .._transport.window import Window
from . import app, output
from .app import command, json_option, name_argument
from .line import line_option
from .time_options import window_options

software_option = click.option(
    "--software",
    "software_items",
    multiple=True,
    metavar="WHAT",
    help="Packages for the cluster: sync for all that this Python has, with your code; a "
    "requirement such as 'xarray>=2026'; a file such as requirements.txt, environment.yml or "
    "pyproject.toml; or an environment that the admin offers. Repeatable.",
)
py_file_option = click.option(
    "--py-file",
    "py_files",
    multiple=True,
    help="A module, directory or zip file that the cluster can import. Repeatable.",
)
_build_argument = click.argument("build_id", metavar="BUILD")


async def software_source(api: Api, items: Sequence[str]) -> SoftwareSource | None:
    """On the command line a single word is a package, unless it is or resembles a known name."""
    if len(items) != 1:
        return list(items) or None
    offer = await api.software.offer()
    known = ["sync", *(offer["environments"] if offer else ())]
    word = items[0].strip().lower()
    if word in known:
        return word
    if near := difflib.get_close_matches(word, known, 1, cutoff=0.75):
        raise click.UsageError(
            f"--software {items[0]} may be a mistake for {near[0]}. For a package of that name, "
            f"write '{items[0]}>=0'."
        )
    return list(items)


@command("sync")
@name_argument
@software_option
@py_file_option
@line_option
async def sync(
    api: Api,
    name: str,
    software_items: tuple[str, ...],
    py_files: tuple[str, ...],
    wait_in_line: bool,
) -> None:
    """Give a running cluster your packages and your code.

    Without options, this sends what --software sync stands for, unless the cluster was given
    something else. The packages or the code that you send take the place of the earlier ones.
    """
    source = await software_source(api, software_items)
    choice = SoftwareChoice(source, py_files or None)
    await sync_cluster(api, await api.get(name), choice, None, wait_in_line)
    click.echo(output.printable(f"{name} is in sync."))


@app.main.group("software")
def software() -> None:
    """Look after the builds of your software.

    The packages that you ask for with --software are built once, and kept for later clusters.
    Where a command takes BUILD, give an id from `gateway software list`.
    """


@command("list", software)
@click.option("--owner", help="For admins: list this user's builds.")
@window_options("builds")
@json_option
async def list_builds(api: Api, owner: str | None, as_json: bool, **window: Any) -> None:
    """List your builds, and the environments that the admin offers."""
    builds = await api.software.builds(owner, Window(**window))
    rows = (
        (
            *(one["id"], one["status"], one["backend"], _size(one["size"])),
            *(output.local_time(one["used_at"] or one["created_at"]), one["title"]),
        )
        for one in builds
    )
    headings = "BUILD", "STATUS", "BACKEND", "SIZE", "LAST USED", "PACKAGES"
    output.print_list(builds, as_json, headings, rows, "No builds.")
    if not as_json and (offer := await api.software.offer()) and offer["environments"]:
        click.echo(output.printable(f"\nThe admin offers: {', '.join(offer['environments'])}"))


@command("show", software)
@_build_argument
@click.option("--log", "with_log", is_flag=True, help="Print only the installer's output.")
@json_option
async def show(api: Api, build_id: str, with_log: bool, as_json: bool) -> None:
    """Show a build, with the versions of its packages."""
    if with_log:
        output.print_log(await api.software.build_log(build_id))
        return
    build = await api.software.build(build_id)
    if as_json:
        output.print_json(build)
        return
    fields = {
        "Build": build["id"],
        "Owner": build["owner"],
        "Status": f"{build['status']} {build['waiting'] or ''}",
        "Reason": build["failure"],
        "Backend": build["backend"],
        "Python": build["python"],
        "Size": _size(build["size"]),
        "Created": output.local_time(build["created_at"]),
        "Last used": output.local_time(build["used_at"]),
        "Packages": build["title"],
    }
    output.print_fields(fields)
    rows = [(name, version, "the build") for name, version in build["installed"].items()]
    rows += [(name, version, "the site") for name, version in build["from_site"].items()]
    if rows:
        click.echo()
        output.print_list(None, False, ("PACKAGE", "VERSION", "FROM"), sorted(rows), "")


@command("delete", software)
@click.argument("build_ids", metavar="BUILD...", nargs=-1, required=True)
async def delete(api: Api, build_ids: tuple[str, ...]) -> None:
    """Delete builds. The next cluster that asks for the same packages builds them anew."""
    # All are looked up first, so that a mistyped id deletes none of them.
    found = {(await api.software.build(one))["id"]: None for one in build_ids}
    for build_id in found:
        await api.software.delete_build(build_id)
        click.echo(f"Deleted {build_id}.")


@software.command("preview")
@click.argument("items", metavar="[WHAT]...", nargs=-1)
@py_file_option
@app.reporting_errors
def preview(items: tuple[str, ...], py_files: tuple[str, ...]) -> None:
    """List all that would be sent, and all that would be left out. Nothing is sent.

    WHAT is as for --software, and by default sync.
    """
    choice = SoftwareChoice(list(items or ([] if py_files else ["sync"])), py_files)
    selection = choice.select(find_engine(None))
    sections = {
        "Python": [selection.python] if selection.python else [],
        "From conda": selection.conda,
        "From pip": [line.partition(" --hash")[0] for line in selection.pip],
        "Local packages": sorted(selection.inputs),
        "Code": sorted(selection.code),
        **{f"Left out ({why})": list(names) for why, names in selection.left_out.items()},
    }
    for heading, lines in sections.items():
        if lines:
            click.echo(output.printable("\n  ".join([f"{heading}:", *lines])))


def _size(size: int | None) -> str:
    return "" if size is None else f"{max(size / 2**20, 0.1):.1f} MiB"
