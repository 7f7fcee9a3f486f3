import asyncio
import contextlib
import getpass
import json
import logging
import resource
import signal
import sys
from pathlib import Path
from typing import TextIO

import click

from . import __version__
from ._app import Server, job_script, serving, try_default_options
from ._app.doctor import Finding, Findings, Verdict, examine
from ._app.free_memory import return_free_memory
from ._config import Site, load_site
from ._config.reference import config_template, markdown_reference
from ._errors import Refusal, StartupError, Unavailable
from ._helm_values import convert_values
from ._login import LINK_LIFETIME
from ._monitoring import JsonFormatter
from ._services import MistakeInOptions
from ._tasks import Tasks, first_of
from ._text import counted, listed
from ._units import format_duration
from .backends import Role
from .models import InvalidUserName, User

log = logging.getLogger("gateway_server")

_RETURN_MEMORY_EVERY = 30
_LONGEST_SHUTDOWN = 120

_file_option = click.option(
    "-f", "--config", "path", type=Path, metavar="FILE", help="A Python config file."
)
_set_option = click.option(
    "--set",
    "assignments",
    multiple=True,
    metavar="Section.name=VALUE",
    help="A setting, which wins over the file. Repeatable.",
)
_group_option = click.option(
    "--group", "groups", multiple=True, help="One of their groups. Repeatable."
)
_choice_option = click.option(
    "-o", "--option", "chosen", multiple=True, metavar="NAME=VALUE", help="Repeatable."
)


@click.group(invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
@_file_option
@_set_option
@click.version_option(__version__)
@click.pass_context
def command(context: click.Context, path: Path | None, assignments: tuple[str, ...]) -> None:
    """Run the gateway.

    Ctrl-C stops its clusters too, and SIGTERM leaves them for the next start. SIGHUP reloads the
    config.
    """
    if context.invoked_subcommand:
        return
    site = _site(path, assignments)
    _configure_logging(site)
    for warning in site.warnings:
        log.warning("%s", warning)
    _allow_many_connections()
    try:
        asyncio.run(_run(site))
    except StartupError as error:
        raise click.ClickException(str(error)) from None


@command.command()
@_file_option
@_set_option
@click.option("--user", help="Fail unless the default options work for this user.")
@_group_option
@click.pass_context
def check_config(
    context: click.Context,
    path: Path | None,
    assignments: tuple[str, ...],
    user: str | None,
    groups: tuple[str, ...],
) -> None:
    """Check a config file without starting anything.

    This also runs the options handler with its defaults, by default under your own name.
    """
    site = _subcommands_site(context, path, assignments)
    for warning in site.warnings:
        click.echo(f"Warning: {warning}", err=True)
    trying = _user(user, groups)
    for backend, refusal in asyncio.run(try_default_options(site, trying)).items():
        message = f"{trying.name} could not create a default cluster on {backend!r}: {refusal}"
        # A handler may rightly refuse whoever happens to run this check.
        if user or isinstance(refusal, MistakeInOptions):
            raise click.ClickException(message)
        click.echo(f"Warning: {message}", err=True)
    names = ", ".join(f"{n} ({type(h.backend).__name__})" for n, h in site.backends.items())
    click.echo(f"The configuration is valid. Address: {site.address}. Backends: {names}.")


@command.command()
@click.option(
    "-o", "--output", type=click.File("x"), default="-", help="A new file, instead of the screen."
)
@click.option("--markdown", is_flag=True, help="Write a reference page instead.")
def generate_config(output: TextIO, markdown: bool) -> None:
    """Write a config file with every setting commented out."""
    output.write(markdown_reference() if markdown else config_template())


@command.command("job-script")
@_file_option
@_set_option
@click.option("--user", help="As for this user. By default you.")
@_group_option
@_choice_option
@click.option("--scheduler", is_flag=True, help="The scheduler's, instead of a worker's.")
@click.pass_context
def print_job_script(
    context: click.Context,
    path: Path | None,
    assignments: tuple[str, ...],
    user: str | None,
    groups: tuple[str, ...],
    chosen: tuple[str, ...],
    scheduler: bool,
) -> None:
    """Print what a batch queue would be sent, without submitting it."""
    site = _subcommands_site(context, path, assignments)
    options = _options(chosen)
    role = Role.SCHEDULER if scheduler else Role.WORKER
    try:
        click.echo(asyncio.run(job_script(site, _user(user, groups), options, role)), nl=False)
    except Refusal as error:
        raise click.ClickException(str(error)) from None


command.add_command(convert_values)


@command.command()
@_file_option
@_set_option
@click.option("--user", help="Whose cluster to start. By default yours.")
@_group_option
@_choice_option
@click.option("--backend", "backends", multiple=True, help="Only this backend. Repeatable.")
@click.pass_context
def doctor(
    context: click.Context,
    path: Path | None,
    assignments: tuple[str, ...],
    user: str | None,
    groups: tuple[str, ...],
    chosen: tuple[str, ...],
    backends: tuple[str, ...],
) -> None:
    """Try the database, the logins, and a real small cluster on each backend.

    Each failure says what to change, and makes the exit status 1. The gateway's own database is
    only read.
    """
    site = _subcommands_site(context, path, assignments)
    names = [name.strip().lower() for name in backends] or list(site.backends)
    for name in set(names) - site.backends.keys():
        raise click.ClickException(f"There is no backend {name!r}, only {listed(site.backends)}.")
    trying = _user(user, groups)
    verdicts = []

    def show(finding: Finding) -> None:
        verdicts.append(finding.verdict)
        text = f"{finding.subject}: {finding.message}\n{finding.advice}".strip()
        click.echo(f"{finding.verdict:<8}" + text.replace("\n", "\n" + 8 * " "))

    logging.basicConfig(level=logging.CRITICAL)  # The findings say what the log would.
    for warning in site.warnings:
        show(Finding(Verdict.WARNING, "config", warning))
    asyncio.run(examine(site, Findings(show), trying, names, _options(chosen)))
    context.exit(int(Verdict.FAILED in verdicts))


def _user(name: str | None, groups: tuple[str, ...]) -> User:
    try:
        return User(getpass.getuser() if name is None else name, groups)
    except InvalidUserName as error:
        raise click.ClickException(str(error)) from None
    except (KeyError, OSError):  # A container's account often has no name.
        return User("gateway", groups)


def _options(chosen: tuple[str, ...]) -> dict[str, object]:
    return {name.strip(): _typed(text) for name, _, text in (one.partition("=") for one in chosen)}


def _typed(text: str) -> object:
    try:
        return json.loads(text)
    except ValueError:
        return text


def _subcommands_site(
    context: click.Context, path: Path | None, assignments: tuple[str, ...]
) -> Site:
    """`-f` and `--set` may stand before the subcommand's name, or after it."""
    outer = context.find_root().params
    return _site(path or outer["path"], outer["assignments"] + assignments)


def _site(path: Path | None, assignments: tuple[str, ...]) -> Site:
    try:
        return load_site(path, assignments)
    except StartupError as error:
        raise click.ClickException(str(error)) from None


def _configure_logging(site: Site) -> None:
    gateway = site.gateway
    # Formats written for dask-gateway may name these fields.
    extra = {"highlevel": "", "log_color": "", "reset": ""}
    handler = logging.StreamHandler()
    text = logging.Formatter(gateway.log_format, gateway.log_datefmt, defaults=extra)
    handler.setFormatter(JsonFormatter() if gateway.log_json else text)
    logging.captureWarnings(gateway.log_json)
    logging.basicConfig(
        handlers=[handler], level=max(gateway.log_level, logging.WARNING), force=True
    )
    for name in ("gateway_server", "gateway_backends", "traitlets"):
        logging.getLogger(name).setLevel(gateway.log_level)


def _allow_many_connections() -> None:
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


async def _run(site: Site) -> None:
    signals = asyncio.Queue[signal.Signals]()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, number)
    must_reload = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, must_reload.set)

    async def reload_when_told() -> None:
        while await must_reload.wait():
            must_reload.clear()
            await server.reloads.reload("on SIGHUP")

    async with serving(site) as server:
        tasks = Tasks()
        tasks.guard("reload the config", reload_when_told)
        tasks.repeat("return free memory", _RETURN_MEMORY_EVERY, return_free_memory)
        if adopted := len(server.registry.clusters.live()):
            log.info("Adopting %s", counted(adopted, "cluster"))
        log.info("The gateway is ready at %s", server.url)
        _print_login_link(server)
        received = await signals.get()
        await tasks.close()
        if _stops_clusters(site, received) and await _is_last_replica(server):
            await _stop_clusters(server, signals)
        if left := len(server.registry.clusters.live()):
            heir = "the next start" if server.registry.replicas.is_alone else "the other replicas"
            log.info("Leaving %s for %s", counted(left, "cluster"), heir)
    log.info("The gateway has stopped")


def _print_login_link(server: Server) -> None:
    """The link is a secret, so it bypasses the log, and is made only for a terminal."""
    terminal = next((one for one in (sys.stdout, sys.stderr) if one and one.isatty()), None)
    if not (terminal and server.login_link):
        return
    try:
        name = getpass.getuser()
        link = server.login_link(name)
    except (KeyError, OSError, ValueError):  # This account has no name that could log in.
        return
    lifetime = format_duration(LINK_LIFETIME)
    click.echo(
        f"\nThis link logs you in to the console as {name}, once, within {lifetime}:\n{link}\n",
        terminal,
    )


def _stops_clusters(site: Site, received: signal.Signals) -> bool:
    gateway = site.gateway
    if gateway.stop_clusters_on_shutdown is not None:
        return gateway.stop_clusters_on_shutdown
    is_in_memory = gateway.db_url is not None and gateway.db_url.is_in_memory
    return received is signal.SIGINT or is_in_memory


async def _is_last_replica(server: Server) -> bool:
    try:
        await server.registry.replicas.heartbeat()  # Another may have joined a moment ago.
    except Unavailable as error:
        log.warning("Cannot stop the clusters. %s", error)
        return False
    return server.registry.replicas.is_alone


async def _stop_clusters(server: Server, signals: asyncio.Queue[signal.Signals]) -> None:
    async def impatience() -> None:
        # A wrapper such as `make` or `sudo` may pass on the same Ctrl-C a moment later.
        await asyncio.sleep(1)
        while not signals.empty():
            signals.get_nowait()
        await asyncio.wait_for(signals.get(), _LONGEST_SHUTDOWN)

    if live := len(server.registry.clusters.live()):
        log.info("Stopping %s; Ctrl-C again to stop waiting", counted(live, "cluster"))
    try:
        await first_of(server.stop_everything(), impatience())
    except (TimeoutError, Unavailable) as error:
        log.warning("Could not stop every cluster. %s", error)
