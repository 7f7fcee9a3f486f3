"""The commands for secrets, and the options that give secrets to a job or a cluster."""

import getpass
import re
import sys
from collections.abc import Iterable
from typing import BinaryIO

import click

from .._api import Api
from . import app, output
from .app import command, json_option

# This is more than the gateway takes, so that it can name its limit.
_MOST_READ = 256 * 1024

secret_option = click.option(
    "--secret",
    "secrets",
    multiple=True,
    metavar="[VARIABLE=]NAME",
    help="Pass one of your secrets as a variable, by default of its own name. Repeatable.",
)
secret_file_option = click.option(
    "--secret-file",
    "secret_files",
    multiple=True,
    metavar="[VARIABLE=]NAME",
    help="Pass a secret as a file, whose path is in the variable. Repeatable.",
)
_owner_option = click.option("--owner", help="For admins: the user whose secrets are meant.")


def parse_secrets(given: Iterable[str]) -> dict[str, str]:
    """Return the names of the secrets by their variables."""
    pairs = (text.rpartition("=") for text in given)
    return {variable or name.rpartition("/")[2]: name for variable, _, name in pairs}


@app.main.group("secret")
def secret() -> None:
    """Store passwords and keys for your jobs and clusters.

    A secret cannot be read back. It reaches only what names it with --secret or --secret-file. A
    group's secret is written GROUP/NAME, and only an admin sets it.
    """


@secret.command("set")
@click.argument("name")
@click.option(
    "--from-file", "file", type=click.File("rb"), help="Take this file, exactly as it is."
)
@app.reporting_errors
def set_secret(name: str, file: BinaryIO | None) -> None:
    """Store a secret, or replace its value.

    The value is asked for, or read from the standard input without its last line end. It is no
    argument, since other accounts and your shell's history could see that.
    """
    if "=" in name:
        raise click.UsageError("Give only the name. The value is asked for.")
    api = app.connect(**click.get_current_context().find_root().params)
    if file:
        value = file.read(_MOST_READ)
    elif sys.stdin.isatty():
        value = getpass.getpass("Value: ").encode()
    else:
        value = re.sub(rb"\r?\n\Z", b"", sys.stdin.buffer.read(_MOST_READ))
    stored = app.wait_for(api.call("PUT", "/secrets", name, body=value))
    click.echo(output.printable(f"Set {stored['name']}."))


@command("list", secret)
@_owner_option
@json_option
async def list_secrets(api: Api, owner: str | None, as_json: bool) -> None:
    """List your secrets and those of your groups."""
    items = (await api.call("GET", "/secrets", query={"owner": owner}))["items"]
    rows = [(one["name"], output.local_time(one["set_at"]), one["set_by"]) for one in items]
    output.print_list(items, as_json, ("NAME", "SET", "BY"), rows, "No secrets.")


@command("delete", secret)
@click.argument("name")
@_owner_option
async def delete(api: Api, name: str, owner: str | None) -> None:
    """Delete a secret. What is running keeps it."""
    deleted = await api.call("DELETE", "/secrets", name, query={"owner": owner})
    click.echo(output.printable(f"Deleted {deleted['name']}."))
