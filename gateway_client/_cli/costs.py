"""Budgets, and the option that gives tags."""

from collections.abc import Mapping
from typing import Any

import click

from .._api import Api
from .._cost import money
from . import output
from .app import command, json_option
from .option_parsing import parse_pairs

tag_option = click.option(
    "-t",
    "--tag",
    "tags",
    multiple=True,
    metavar="NAME=VALUE",
    callback=lambda _context, _option, given: parse_pairs("--tag", given) or None,
    help="Tag it, to split usage by that or to spend from the tag's budget. Repeatable.",
)


@command("budget")
@json_option
async def budget(api: Api, as_json: bool) -> None:
    """Show your budgets for this month, and how much of each is spent.

    An admin sees all.
    """

    def row(one: Mapping[str, Any]) -> list[str]:
        amounts = (money(one[key], one["currency"]) for key in ("spent", "amount"))
        at_end = "stops running work" if one["stop_running"] else "stops new work"
        return [f"{one['kind']} {one['name']}", *amounts, one["state"], at_end]

    budgets = (await api.call("GET", "/budgets"))["items"]
    headings = "BUDGET", "SPENT", "OF", "STATE", "WHEN SPENT"
    output.print_list(budgets, as_json, headings, map(row, budgets), "No budget applies to you.")
