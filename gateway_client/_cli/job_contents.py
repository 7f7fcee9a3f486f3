"""The commands for what jobs leave behind: outputs, and the items of maps."""

import base64
from pathlib import Path
from typing import Any

import click

from gateway_agent.words import format_size

from .._api import Api
from . import output
from .app import command, json_option
from .jobs import id_argument, job, owner_option

_LONGEST_SHOWN = 100


@command("outputs", job)
@id_argument
@json_option
async def list_outputs(api: Api, job_id: str, as_json: bool) -> None:
    """List the files that a job has kept so far."""
    found = await api.job_contents.outputs(await api.jobs.get(job_id))
    raw = [{"path": one.name, "size": one.size} for one in found]
    rows = [(one.name, format_size(one.size)) for one in found]
    output.print_list(raw, as_json, ("PATH", "SIZE"), rows, "No outputs.")


@command("download", job)
@id_argument
@click.argument("directory", default=".", type=click.Path(file_okay=False, path_type=Path))
async def download(api: Api, job_id: str, directory: Path) -> None:
    """Wait until a job has ended, and fetch its outputs, also if it has failed.

    They go into DIRECTORY, by default the current one, and replace files of the same names.
    """
    for path in await api.job_contents.download(
        await api.jobs.until_ended(job_id, None, None), directory
    ):
        click.echo(output.printable(path))


@command("items", job)
@id_argument
@click.option("--failed", "only_failed", is_flag=True, help="List only the items that have failed.")
@owner_option
@json_option
async def list_items(
    api: Api, job_id: str, only_failed: bool, owner: str | None, as_json: bool
) -> None:
    """List the items of a map that have ended, with their results or why they failed.

    In JSON, a result of up to 32 KiB is in base64.
    """
    if not (await api.jobs.get(job_id, owner)).items:
        raise click.ClickException(f"The job {job_id!r} is no map.")
    query = {"owner": owner, "only_failed": only_failed, "with_data": owner is None}
    items = [item async for page in api.job_contents.item_pages(job_id, query) for item in page]
    items.sort(key=lambda item: item["index"])
    rows = [(str(one["index"]), one["status"], str(one["attempt"]), _result(one)) for one in items]
    output.print_list(items, as_json, ("ITEM", "STATUS", "ATTEMPT", "RESULT"), rows, "No items.")


def _result(item: dict[str, Any]) -> str:
    if item["failure"] or not item["format"]:
        return str(item["failure"] or "")
    if item["format"] == "pickle" or item["data"] is None or item["size"] > _LONGEST_SHOWN:
        return f"({format_size(item['size'])} of {item['format']})"
    return " ".join(base64.b64decode(item["data"]).decode(errors="replace").split())
