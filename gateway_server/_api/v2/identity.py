"""Who you are: sessions and API tokens."""

from aiohttp import web

from ..._login import TOKEN, logged_in_with
from ..._registry import Token
from ..._services import TokenRequest, TokenStatus
from ...models import User
from ..context import Context
from ..models import site as models
from ..models.common import moment
from ..routing import Routes, reply

routes = Routes("/api/v2")


@routes.add("GET", "/user")
async def get_user(request: web.Request, user: User) -> models.Caller:
    """Who the gateway takes you for."""
    token = request.get(TOKEN)
    return models.Caller(
        name=user.name,
        groups=sorted(user.groups),
        admin=user.admin,
        token=token.id if token and not token.is_session else None,
    )


@routes.add("GET", "/login-methods")
async def get_login_methods(context: Context) -> models.LoginMethods:
    """How a browser can log in, besides with an API token."""
    browser = context.browser_login
    return models.LoginMethods(password=browser.takes_password, browser=browser.methods)


@routes.add("POST", "/session", {200: models.Caller}, makes_token=True)
async def open_session(context: Context, request: web.Request, user: User) -> web.Response:
    """Exchange credentials for the console's cookie."""
    response, cookie = reply(await get_user(request, user)), context.login.session_cookie
    used = logged_in_with(request)
    if not (isinstance(used, Token) and used.is_session):  # Or else a session could last for ever.
        cookie.set(request, response, await context.tokens.open_session(user, used))
    return response


@routes.add("DELETE", "/session", {200: models.Caller})
async def close_session(context: Context, request: web.Request, user: User) -> web.Response:
    """Log the console out."""
    if (token := request.get(TOKEN)) and token.is_session:
        await context.tokens.revoke(user, token.id)
    response = reply(await get_user(request, user))
    context.login.session_cookie.clear(request, response)
    return response


@routes.add("GET", "/tokens")
async def list_tokens(
    context: Context, request: web.Request, user: User, query: models.TokensQuery
) -> models.TokenList:
    """Your API tokens and browser sessions, with those that have lately expired."""
    found = await context.tokens.of(user, everybody=query.all)
    return models.TokenList(items=_reports(context, request, *found))


@routes.add("POST", "/tokens", {201: models.IssuedToken}, makes_token=True)
async def create_token(
    context: Context, request: web.Request, user: User, body: models.NewToken
) -> web.Response:
    """Make an API token. It has your name and your present groups."""
    asked = TokenRequest(**dict(body))
    token, secret = await context.tokens.create(user, logged_in_with(request), asked)
    [report] = _reports(context, request, token)
    return reply(models.IssuedToken(**dict(report), token=secret), 201)


@routes.add("DELETE", "/tokens")
async def revoke_tokens(
    context: Context, request: web.Request, user: User, query: models.OwnerQuery
) -> models.TokenList:
    """End all of a user's tokens and sessions, and the tokens that they made for services."""
    ended = await context.tokens.revoke_all(user, query.owner)
    context.login.forget(User(query.owner).name)
    return models.TokenList(items=_reports(context, request, *ended))


@routes.add("DELETE", "/tokens/{token}")
async def revoke_token(
    context: Context, request: web.Request, user: User, token: str
) -> models.TokenReport:
    """Revoke a token or end a session. An admin may do so for anybody's."""
    [report] = _reports(context, request, await context.tokens.revoke(user, token))
    return report


def _reports(context: Context, request: web.Request, *tokens: Token) -> list[models.TokenReport]:
    return [_report(status, request.get(TOKEN)) for status in context.tokens.statuses(*tokens)]


def _report(status: TokenStatus, used: Token | None) -> models.TokenReport:
    token, holder = status.token, status.holder
    return models.TokenReport(
        id=token.id,
        kind="session" if token.is_session else "token",
        owner=token.owner,
        groups=sorted(holder.groups),
        admin=holder.admin,
        metrics=token.is_for_metrics,
        note=token.note,
        created_at=moment(token.created_at),
        expires_at=moment(token.expires_at),
        last_used_at=moment(token.last_used_at) if token.last_used_at else None,
        ended=status.ended,
        current=used is not None and token.digest in (used.digest, used.parent),
    )
