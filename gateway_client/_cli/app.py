"""The command itself, and what its subcommands share."""

import errno
import functools
import gc
import getpass
import importlib
import threading
import warnings
from collections.abc import Callable, Coroutine
from dataclasses import replace
from typing import Any, TypeVar

import click

from .. import _settings
from .._api import Api
from .._auth import BasicAuth
from .._errors import GatewayError
from .._settings.dask_settings import load_dask_config_alone
from .._transport.background import background
from . import output

_Result = TypeVar("_Result")

name_argument = click.argument("name", metavar="CLUSTER")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")


class _Commands(click.Group):
    """Loads the modules of subcommands only until it has the one that is asked for."""

    _MODULES = (
        *("clusters", "identity", "site", "admin", "line", "costs", "notifications", "secrets"),
        *("software", "external_tools", "joining", "jobs", "job_contents", "schedules"),
    )

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        for module in self._MODULES:
            # Several modules add to a group.
            if cmd_name in self.commands and not isinstance(self.commands[cmd_name], click.Group):
                break
            importlib.import_module(f"{__package__}.{module}")
        return super().get_command(ctx, cmd_name)

    def list_commands(self, ctx: click.Context) -> list[str]:
        self.get_command(ctx, "")  # No command has that name, so this loads every module.
        return super().list_commands(ctx)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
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
    """Make a command print warnings and failures as plain lines, with no traceback."""

    @functools.wraps(function)
    def run(**arguments: Any) -> None:
        warnings.showwarning = lambda text, *_, **__: output.print_warning(text)
        try:
            function(**arguments)
        except GatewayError as error:
            raise click.ClickException(output.printable(error)) from None
        except UnicodeEncodeError as error:
            raise click.ClickException(
                f"The text {error.object[error.start : error.end]!a} cannot be written in "
                f"{error.encoding}. Check your terminal's encoding and locale."
            ) from None
        except OSError as error:
            if error.errno in (errno.EPIPE, None):
                raise  # click ends quietly when the reader of a pipe has had enough.
            what = f"use {error.filename}" if error.filename else "go on"
            raise click.ClickException(
                output.printable(f"Cannot {what}: {error.strerror}.")
            ) from None

    return run


def wait_for(work: Coroutine[Any, Any, _Result]) -> _Result:
    return background().run(lambda: work)


def connect(address: str | None, user: str | None, ask_password: bool) -> Api:
    """Make the `Api` that the options before the subcommand describe."""
    gc.freeze()  # The modules stay until the exit, so no collection need search them.
    # aiohttp reads the system's certificates as it loads, which another core can do meanwhile.
    threading.Thread(target=importlib.import_module, args=["aiohttp"]).start()
    load_dask_config_alone()
    if not (user or ask_password):
        return Api(_settings.resolve(address))
    return with_password(_settings.resolve(address, with_saved_login=False), user, ask_password)


def with_password(settings: _settings.Settings, user: str | None, must_ask: bool) -> Api:
    """Make an `Api` that logs in by password. `settings` supply what is not given."""
    known = settings.auth if isinstance(settings.auth, BasicAuth) else BasicAuth(user)
    password = getpass.getpass() if must_ask else known.password
    address, auth = settings.address, BasicAuth(user or known.username, password)
    # Resolving again supplies the password of a gateway that this account runs.
    return Api(replace(settings, auth=_settings.resolve(address, auth=auth).auth))
