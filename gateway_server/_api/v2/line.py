"""What waits for room, and how much users have had."""

import math

from ..._services import Waiter
from ...models import User
from .. import paging
from ..context import Context
from ..models import line as models
from ..routing import Routes

routes = Routes("/api/v2")


@routes.add("GET", "/line")
async def get_line(context: Context, user: User, query: models.LineQuery) -> models.LineReport:
    """The jobs, clusters, workers and builds that wait for room."""
    owner = paging.whose(user, query.owner, query.scope, "requests")
    standing, waiters = await context.waiters.standing(), context.waiters.of(owner)
    waiters.sort(key=lambda one: context.waiters.place_of(one) or math.inf)
    fairness = standing.fairness
    shares = [
        models.FairShareReport(
            user=name,
            group=team or None,
            weight=fairness.user_weights.get(name, 1),
            group_weight=fairness.group_weights.get(team, 1),
            recent=standing.recent.get((team, name), 0),
            present=standing.present.get((team, name), 0),
        )
        for team, name in sorted({*standing.recent, *standing.present})
        if owner in (None, name)
    ]
    items = [_report(context, one) for one in waiters[: query.limit]]
    return models.LineReport(items=items, total=len(waiters), shares=shares)


def _report(context: Context, waiter: Waiter) -> models.WaiterReport:
    wait, claimant = context.waiters.wait(waiter), waiter.claimant
    return models.WaiterReport(
        kind=waiter.kind,
        name=waiter.name,
        group=waiter.group,
        owner=claimant.payer.owner,
        backend=claimant.backend,
        place=wait.place,
        waiting=wait.why,
        needs={key: one * waiter.units for key, one in claimant.needs._asdict().items()},
    )
