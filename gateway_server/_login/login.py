"""Identifies a request's user: by a cookie, by one of our tokens, or through an authenticator."""

import contextlib
from collections.abc import Mapping
from typing import Any

from aiohttp import web

from .._errors import Forbidden, Unauthenticated
from .._registry import Token
from .._services import METRICS_PREFIX, TOKEN_PREFIX, RealLogin, Tokens
from ..auth import Authenticator, SimpleAuthenticator, unauthorized
from ..auth._base import CAVEATS, GROUPS_HINT, MAKES_TOKEN, Caveats, authorization
from ..models import InvalidUserName, User
from .sessions import SessionCookie, is_from_console
from .throttle import Throttle
from .v1_cookies import V1Cookies

CALLER = web.RequestKey("caller", User)
TOKEN = web.RequestKey("token", Token)
_REAL_LOGIN = web.RequestKey("real_login", RealLogin)
_ACCEPTED = web.RequestKey("accepted", tuple[Authenticator, Any, V1Cookies | None])

_MOST_REMEMBERED = 4096


class Login:
    def __init__(
        self,
        authenticators: Mapping[str, Authenticator],
        tokens: Tokens,
        throttle: Throttle,
        prefix: str,
    ) -> None:
        self.authenticators = authenticators
        self.session_cookie = SessionCookie(prefix, tokens.session_lifetime)
        self._tokens = tokens
        self._throttle = throttle
        self._good_passwords: dict[str, tuple[User, RealLogin]] = {}
        self._names = {id(one): name for name, one in authenticators.items()}
        self._v1_cookies = V1Cookies(next(iter(authenticators.values())).cookie_name, prefix)
        self._schemes = [(one, [s.lower() for s in one.schemes]) for one in authenticators.values()]

    async def user(
        self, request: web.Request, *, with_cookie: bool, makes_token: bool = False
    ) -> User:
        _refuse_other_sites(request)
        if makes_token:
            request[MAKES_TOKEN] = True
        try:
            user = request[CALLER] = await self._identify(request, with_cookie)
        except web.HTTPUnauthorized as refusal:
            if is_from_console(request):
                # A challenge would have the browser show its own dialog over the page.
                raise Unauthenticated(refusal.text) from None
            raise
        return user

    async def challenge(self, request: web.Request, authenticator: Authenticator) -> User:
        """Log in a browser that answers a 401 by itself, as it does with Kerberos."""
        scheme, credentials = authorization(request)
        if not scheme:
            return await self._ask(request, authenticator)
        with self._throttle.guarding(request, "browser", credentials, can_be_guessed=False):
            return await self._ask(request, authenticator)

    async def admit(
        self,
        request: web.Request,
        authenticator: Authenticator,
        user: User,
        *,
        by_redirect: bool = False,
    ) -> User:
        """Apply the settings to a user whom the authenticator has accepted."""
        caveats = request.get(CAVEATS) or Caveats()
        login = RealLogin(self._names[id(authenticator)], user, caveats, by_redirect)
        request[_REAL_LOGIN] = login
        # The login is noted before it can be refused, so that a user who is now shut out loses
        # their tokens too. A shared password tells nothing that the settings do not.
        if type(authenticator) is not SimpleAuthenticator:
            await self._tokens.note_login(login)
        try:
            return authenticator._admitted(user)
        except Forbidden as refusal:
            raise Forbidden(f"{refusal} {request.get(GROUPS_HINT, '')}".strip()) from None

    def forget(self, name: str) -> None:
        """End the user's logins that this replica has cached."""
        self._v1_cookies.forget(name)
        for authenticator in self.authenticators.values():
            authenticator._forget(name)

    async def _ask(
        self, request: web.Request, *asked: Authenticator, with_cookie: bool = False
    ) -> User:
        """Return the user from the first authenticator that accepts the request.

        If none accepts it, the refusal is that of one which handles the request's scheme.
        """
        refusals = []
        for authenticator in asked:
            try:
                result = await authenticator.authenticate(request)
                user, context = result if isinstance(result, tuple) else (result, None)
                user = user._copy() if isinstance(user, User) else user
            except web.HTTPUnauthorized as refusal:
                refusals.append((not authenticator.schemes, refusal))
                continue
            except InvalidUserName as error:
                raise Unauthenticated(str(error)) from None
            if isinstance(user, User):
                request[_ACCEPTED] = (
                    authenticator,
                    context,
                    self._v1_cookies if with_cookie else None,
                )
                return await self.admit(request, authenticator, user)
        if not refusals:
            raise Unauthenticated("The credentials were not accepted.")
        if len(refusals) > 1 and "Authorization" not in request.headers:
            challenges = (refusal.headers.get("WWW-Authenticate") for _, refusal in refusals)
            hints = " Or: ".join(str(refusal.text) for _, refusal in refusals)
            raise unauthorized(", ".join(filter(None, challenges)), hints)
        raise min(refusals, key=lambda pair: pair[0])[1]

    async def _identify(self, request: web.Request, with_cookie: bool) -> User:
        header = request.headers.get("Authorization", "")
        if not with_cookie and self._throttle.is_idle and header in self._good_passwords:
            known, request[_REAL_LOGIN] = self._good_passwords[header]
            return known
        scheme, credentials = authorization(request)
        if not scheme:
            if with_cookie and (user := self._v1_cookies.user(request)):
                return user
            if secret := self.session_cookie.secret(request):
                with contextlib.suppress(Unauthenticated):
                    return await self._by_token(request, secret, is_session=True)
            return await self._ask(request, *self.authenticators.values(), with_cookie=with_cookie)
        if scheme == "bearer" and credentials.startswith((TOKEN_PREFIX, METRICS_PREFIX)):
            try:
                return await self._by_token(request, credentials, is_session=False)
            except Unauthenticated:
                self._throttle.note_failure(request, "token", credentials)
                raise
        asked = [one for one, schemes in self._schemes if not schemes or scheme in schemes]
        kind = scheme if any(one.schemes for one in asked) else "other"
        # A subclass that was written for dask-gateway names no schemes, and inherits its base's.
        asked = asked or [one for one, _ in self._schemes if _inherits_schemes(one)]
        can_be_guessed = kind in ("basic", "other")
        with self._throttle.guarding(request, kind, credentials, can_be_guessed=can_be_guessed):
            if not asked:
                offered = [s for one in self.authenticators.values() for s in one.schemes]
                hint = f"Log in with {', '.join(offered)}, or with an API token."
                raise unauthorized(", ".join(offered), hint)
            user = await self._ask(request, *asked, with_cookie=with_cookie)
        # Only `SimpleAuthenticator` always gives the same answer to the same header, so only its
        # answer may be remembered.
        if type(asked[0]) is type(request[_ACCEPTED][0]) is SimpleAuthenticator:
            if len(self._good_passwords) >= _MOST_REMEMBERED:
                self._good_passwords.clear()
            self._good_passwords[header] = user, request[_REAL_LOGIN]
        return user

    async def _by_token(self, request: web.Request, secret: str, *, is_session: bool) -> User:
        user, request[TOKEN] = await self._tokens.identify(secret, is_session=is_session)
        return user


async def amend_response(request: web.Request, response: web.StreamResponse) -> None:
    if CALLER in request:
        response.headers["Cache-Control"] = "no-store"
    if _ACCEPTED in request:
        authenticator, context, cookies = request[_ACCEPTED]
        if cookies and CALLER in request:
            cookies.offer(request, response, request[CALLER], authenticator.cache_max_age)
        await authenticator.pre_response(request, response, context)


def _inherits_schemes(authenticator: Authenticator) -> bool:
    return authenticator._is_customised and "schemes" not in vars(type(authenticator))


def logged_in_with(request: web.Request) -> Token | RealLogin:
    """Return what the request was logged in with. This fails for a cookie of `/api/v1`."""
    return request.get(TOKEN) or request[_REAL_LOGIN]


def _refuse_other_sites(request: web.Request) -> None:
    """Refuse a request that another site's page made.

    A browser adds remembered credentials by itself, even for a page such as a dashboard.
    """
    site, origin = request.headers.get("Sec-Fetch-Site"), request.headers.get("Origin")
    if site is not None:
        is_foreign = site not in ("same-origin", "none")
    else:
        is_foreign = origin is not None and origin.partition("://")[2] != request.host
    if is_foreign:
        raise Forbidden("The API does not serve requests that another site's page makes.")
