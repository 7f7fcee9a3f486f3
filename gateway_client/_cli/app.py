"""The command itself, and what its subcommands share."""

import functools
import getpass
import warnings
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

import click

from .. import _settings
from .._api import Api
from .._auth import BasicAuth
from .._errors import GatewayError
from .._transport.background import background
from . import output

_Result = TypeVar("_Result")

name_argument = click.argument("name", metavar="CLUSTER")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "--address",
    metavar="URL",
    help="The gateway's address. By default Dask's setting gateway.address, a gateway that you "
    "run on this machine, or the one that you last logged in to.",
)
@click.option("--user", help="Log in with this user name, instead of the saved login.")
@click.option("--ask-password", is_flag=True, help="Prompt for the password to log in with.")
@click.version_option(package_name="cluster-gateway")
def main(address: str | None, user: str | None, ask_password: bool) -> None:
    """Create and manage your clusters and jobs on a gateway.

    Start with `gateway login URL`. Where a command takes CLUSTER, give a cluster's name or alias.
    """


def command(
    name: str, group: click.Group = main, kind: type[click.Command] = click.Command
) -> Callable[[Callable[..., Coroutine[Any, Any, None]]], click.Command]:
    """Make a command of a coroutine whose first argument is the `Api`."""

    def decorate(work: Callable[..., Coroutine[Any, Any, None]]) -> click.Command:
        @functools.wraps(work)
        def run(**arguments: Any) -> None:
            api = connect(**click.get_current_context().find_root().params)
            wait_for(work(api, **arguments))

        return group.command(name, cls=kind)(reporting_errors(run))

    return decorate


def reporting_errors(function: Callable[..., None]) -> Callable[..., None]:
    """Make a command print warnings and a `GatewayError` as plain lines, with no traceback."""

    @functools.wraps(function)
    def run(**arguments: Any) -> None:
        warnings.showwarning = lambda text, *_, **__: click.echo(f"Warning: {text}", err=True)
        try:
            function(**arguments)
        except GatewayError as error:
            raise click.ClickException(output.printable(error)) from None

    return run


def wait_for(work: Coroutine[Any, Any, _Result]) -> _Result:
    return background().run(lambda: work)


def connect(address: str | None, user: str | None, ask_password: bool) -> Api:
    """Make the `Api` that the options before the subcommand describe."""
    if not (user or ask_password):
        return Api(_settings.resolve(address))
    known = _settings.resolve(address, with_saved_login=False).auth
    known = known if isinstance(known, BasicAuth) else BasicAuth()
    password = getpass.getpass() if ask_password else known.password
    return Api(_settings.resolve(address, auth=BasicAuth(user or known.username, password)))
