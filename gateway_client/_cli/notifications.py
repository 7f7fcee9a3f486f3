"""The command that shows what has become of notifications."""

from typing import Any

import click

from .._api import Api
from .._transport.window import Window
from . import output
from .app import command, json_option
from .time_options import window_options


@command("notifications")
@click.option("--key", is_flag=True, help="Print the key that signs your webhooks instead.")
@click.option("--owner", help="For admins: list this user's notifications.")
@window_options("notifications")
@json_option
async def notifications(
    api: Api, key: bool, owner: str | None, as_json: bool, **window: Any
) -> None:
    """List the mails and webhooks about your jobs, and whether each has been sent."""
    if key:
        click.echo((await api.call("GET", "/notifications/key"))["key"])
        return
    items = await api.notifications(owner, Window(**window))
    rows = [
        (
            output.local_time(one["created_at"]),
            f"{one['job'] or one['schedule']} {one['outcome']}",
            one["destination"],
            one["status"],
            one["problem"] or "",
        )
        for one in items
    ]
    output.print_list(items, as_json, ("TIME", "ABOUT", "TO", "STATUS", "NOTE"), rows, "None.")
