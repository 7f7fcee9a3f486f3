"""The command that shows what waits for room, and the option with which a request may wait."""

import click

from .._api import Api
from . import output
from .app import command, json_option

line_option = click.option(
    "--wait-in-line", is_flag=True, help="If a quota has no room now, get it as it comes free."
)


@command("line")
@click.option("--shares", is_flag=True, help="Show how much of the site users have had instead.")
@click.option("--all-users", "scope", flag_value="all", help="For admins: show all users'.")
@click.option("--owner", help="For admins: show this user's.")
@json_option
async def line(api: Api, shares: bool, scope: str | None, owner: str | None, as_json: bool) -> None:
    """List your jobs, clusters, workers and builds that wait for room, by their places."""
    report = await api.call("GET", "/line", query={"scope": scope, "owner": owner})
    is_own = not (scope or owner)
    if shares:
        headings = ["USER", "WEIGHT", "GROUP", "GROUP'S WEIGHT", "LATELY", "NOW"]
        rows = [
            [
                *(
                    one["user"],
                    f"{one['weight']:g}",
                    one["group"] or "",
                    f"{one['group_weight']:g}",
                ),
                *(f"{one['recent']:.1%}", f"{one['present']:.1%}"),
            ]
            for one in report["shares"]
        ]
        nothing = "You have used no shared quota." if is_own else "No shared quota was used."
        output.print_list(report["shares"], as_json, headings, rows, nothing)
        return
    items, headings = report["items"], ["NAME", "KIND", "PLACE", "WAITS FOR"]
    rows = [[one["name"], one["kind"], str(one["place"] or ""), one["waiting"]] for one in items]
    if not is_own:
        output.insert_owners(headings, rows, [one["owner"] for one in items])
    nothing = "Nothing of yours waits for room." if is_own else "Nothing waits for room."
    output.print_list(items, as_json, headings, rows, nothing)
    if (more := report["total"] - len(items)) and not as_json:
        click.echo(f"And {more:,} more.")
