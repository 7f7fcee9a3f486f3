"""The commands for programs that know only a `tls://` address and three files."""

import asyncio
import os
import signal
import socket
import sys
from pathlib import Path
from typing import NoReturn

import click

from gateway_agent.tasks import first_of

from .._api import Api
from .._clusters.waiting import until_running
from .._errors import GatewayClusterError
from .._reports import ClusterReport
from .._settings.files import write_private
from .._transport.streams import TRANSIENT_ERRORS
from . import app, output
from .app import command, json_option, name_argument

# The names have a prefix, because a directory may already have a key.pem for something else.
_FILES = {"ca": "dask-ca.pem", "certificate": "dask-cert.pem", "key": "dask-key.pem"}


@command("credentials")
@name_argument
@click.argument("directory", type=click.Path(file_okay=False, resolve_path=True, path_type=Path))
@json_option
async def credentials(api: Api, name: str, directory: Path, as_json: bool) -> None:
    """Write a cluster's TLS files into DIRECTORY.

    With them and the address from `gateway connect`, any Dask client can use the cluster. Whoever
    can read them can run code on the cluster until it stops.
    """
    report = await until_running(api, await api.get(name))
    issued, _ = await api.credentials(report.name)
    paths = {part: directory / file for part, file in _FILES.items()}
    for part, path in paths.items():
        write_private(path, issued[part])
    if as_json:
        output.print_json({part: str(path) for part, path in paths.items()})
    else:
        click.echo("\n".join(map(str, paths.values())))


@app.main.command("connect")
@name_argument
@click.option(
    "-p",
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    help="The local port to listen on. By default a free one.",
)
@json_option
@app.reporting_errors
def connect(name: str, port: int, as_json: bool) -> None:
    """Forward a port on this machine to a cluster's scheduler.

    This prints the port's tls:// address, and runs until you interrupt it or the cluster ends. A
    client also needs the files from `gateway credentials`.
    """
    api = app.connect(**click.get_current_context().find_root().params)
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        why = os.strerror(error.errno or 0)
        raise click.ClickException(f"Cannot listen on port {port}: {why}.") from None
    # An orderly exit ends the streams, so that the scheduler does not wait for them to resume.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: sys.exit())
    app.wait_for(_forward(api, name, listener, as_json))


async def _forward(api: Api, name: str, listener: socket.socket, as_json: bool) -> None:
    with listener:
        report = await until_running(api, await api.get(name))
        _, streams = await api.credentials(report.name)
        address = "tls://{}:{}".format(*listener.getsockname())
        if as_json:
            output.print_json_line({"cluster": report.name, "address": address})
        else:
            click.echo(address)
        await first_of(streams.forward(listener), _fail_at_end(api, report))


async def _fail_at_end(api: Api, report: ClusterReport) -> NoReturn:
    while report.reason is None:
        try:
            report = await api.next_report(report)
        except TRANSIENT_ERRORS:
            await asyncio.sleep(1)
    raise GatewayClusterError(f"The cluster has ended. {report.reason}", report.name, report.reason)
