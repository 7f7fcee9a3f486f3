"""What has become of notifications."""

from ..._model import Notification, NotificationStatus
from ..._services.notifications import signing_key
from ...models import User
from .. import paging
from ..context import Context
from ..models import notifications as models
from ..models.common import moment
from ..routing import Routes

routes = Routes("/api/v2")


@routes.add("GET", "/notifications")
async def list_notifications(
    context: Context, user: User, query: models.NotificationsQuery
) -> models.NotificationPage:
    """The notifications about your jobs, newest first."""
    owner = paging.whose(user, query.owner, query.scope, "notifications")
    found = await context.registry.notifications.page(
        owner, list(NotificationStatus), paging.position(query.cursor), query.limit + 1
    )
    page = found[: query.limit]
    return models.NotificationPage(
        items=list(map(_report, page)),
        next=paging.cursor(page[-1].created_at, page[-1].key) if found != page else None,
    )


@routes.add("GET", "/notifications/key")
async def get_signing_key(context: Context, user: User) -> models.SigningKey:
    """The key with which your webhooks are signed. Give it to their receivers."""
    return models.SigningKey(key=signing_key(context.registry, user.name))


def _report(one: Notification) -> models.NotificationReport:
    return models.NotificationReport(
        id=one.key,
        owner=one.owner,
        destination=one.destination.label if one.destination else "",
        job=one.topic.job,
        schedule=one.topic.schedule,
        outcome=one.topic.outcome,
        status=one.status,
        tries=one.tries,
        problem=one.problem,
        created_at=moment(one.created_at),
    )
