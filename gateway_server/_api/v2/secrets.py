"""Secrets. A value goes in as the bare body, so that no message about its form can quote it."""

from aiohttp import web

from ..._registry import StoredSecret
from ...models import User
from .. import paging
from ..context import Context
from ..models import secrets as models
from ..models.common import moment
from ..parsing import read_bytes
from ..routing import Routes
from ..transfers import BYTES

routes = Routes("/api/v2")


@routes.add("GET", "/secrets")
async def list_secrets(
    context: Context, user: User, query: models.SecretQuery
) -> models.SecretList:
    """The names of your secrets and your groups'. An admin gets those of all groups."""
    owner = str(paging.whose(user, query.owner, "mine", "secrets"))
    return models.SecretList(items=list(map(_report, await context.secrets.of(user, owner))))


@routes.add("PUT", "/secrets/{secret}", upload=BYTES)
async def set_secret(
    context: Context, request: web.Request, user: User, secret: str
) -> models.SecretReport:
    """Add or replace a secret. The body is its value, byte for byte, and no route returns that.

    Only an admin may set a group's. What is running keeps the value that it started with.
    """
    value = await read_bytes(request, context.body_timeout)
    return _report(await context.secrets.set(user, secret, value))


@routes.add("DELETE", "/secrets/{secret}")
async def delete_secret(
    context: Context, user: User, secret: str, query: models.SecretQuery
) -> models.DeletedSecret:
    """Delete a secret. A job that names it fails when its next attempt would begin."""
    owner = str(paging.whose(user, query.owner, "mine", "secrets"))
    return models.DeletedSecret(name=str(await context.secrets.delete(user, secret, owner)))


def _report(secret: StoredSecret) -> models.SecretReport:
    return models.SecretReport(
        name=str(secret.name), set_at=moment(secret.set_at), set_by=secret.set_by
    )
