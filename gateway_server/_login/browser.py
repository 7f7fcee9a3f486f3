"""Logins that end by sending the browser to the console."""

import hmac
import secrets
from collections.abc import Awaitable, Callable
from typing import Self
from urllib.parse import quote, unquote

from aiohttp import encode_basic_auth, web

from .._errors import NotFound, Refusal, Unauthenticated
from .._services import Tokens
from .._text import shown
from ..auth import Authenticator, KerberosAuthenticator, SimpleAuthenticator
from ..auth._oauth import Attempt, OAuthAuthenticator
from ..models import InvalidUserName, User
from .link import OneTimeLink
from .login import Login, logged_in_with
from .sessions import is_https, set_cookie

_ATTEMPT_COOKIE = "cluster-gateway-login"
_TIME_TO_LOG_IN = 900


class BrowserLogin:
    def __init__(
        self, login: Login, tokens: Tokens, link: OneTimeLink, prefix: str, public_url: str
    ) -> None:
        self._login, self._tokens = login, tokens
        self._prefix, self._public_url = prefix, public_url
        self._callback = f"{prefix}/oauth_callback"
        self._link = link

    @classmethod
    def add_to(cls, app: web.Application, current: Callable[[], Self]) -> None:
        def add(path: str, step: Callable[[Self, web.Request], Awaitable[web.Response]]) -> None:
            async def serve(request: web.Request) -> web.Response:
                return await step(current(), request)

            app.router.add_get(path, serve, allow_head=False)

        add(current()._prefix + "/enter/{secret}", cls._follow_link)
        add(current()._prefix + "/login/{method}", cls._begin)
        add(current()._callback, cls._finish)

    @property
    def takes_password(self) -> bool:
        return any("Basic" in one.schemes for one in self._login.authenticators.values())

    @property
    def methods(self) -> dict[str, str]:
        """The label of each browser login, by its authenticator's name."""
        labels = {name: _label(one) for name, one in self._login.authenticators.items()}
        return {name: label for name, label in labels.items() if label}

    def issue_link(self, name: str, password: str) -> str:
        """Return a path, below the prefix, that logs in once as this name and password would."""
        return f"/enter/{self._link.issue(encode_basic_auth(name, password))}"

    async def _follow_link(self, request: web.Request) -> web.Response:
        headers = request.headers.copy()
        headers["Authorization"] = self._link.redeem(request.match_info["secret"])
        with_password = request.clone(headers=headers)
        known = self._login.authenticators.values()
        if not (simple := next((o for o in known if isinstance(o, SimpleAuthenticator)), None)):
            raise NotFound("The shared password has been turned off since this link was made.")
        return await self._enter(with_password, await self._login.challenge(with_password, simple))

    async def _begin(self, request: web.Request) -> web.Response:
        method = request.match_info["method"]
        if method not in self.methods:
            raise NotFound(f"There is no browser login called {shown(method)}.")
        authenticator = self._login.authenticators[method]
        if not isinstance(authenticator, OAuthAuthenticator):
            return await self._enter(request, await self._login.challenge(request, authenticator))
        parts = [secrets.token_urlsafe(36) for _ in range(3)]
        response = _redirect(
            await authenticator._begin(self._attempt(request, authenticator, parts))
        )
        # The cookie is `Lax`, since the browser comes back from the provider's site.
        cookie = ".".join([*parts, quote(method)])
        set_cookie(
            request, response, _ATTEMPT_COOKIE, cookie, self._callback, _TIME_TO_LOG_IN, "Lax"
        )
        return response

    async def _finish(self, request: web.Request) -> web.Response:
        try:
            response = await self._enter(request, await self._confirmed(request))
        except web.HTTPUnauthorized as refusal:
            raise Unauthenticated(refusal.text) from None
        except InvalidUserName as error:
            raise Unauthenticated(str(error)) from None
        set_cookie(request, response, _ATTEMPT_COOKIE, "", self._callback, 0)
        return response

    async def _confirmed(self, request: web.Request) -> User:
        *parts, method = request.cookies.get(_ATTEMPT_COOKIE, "").split(".", 3)
        authenticator = self._login.authenticators.get(unquote(method))
        state = request.query.get("state", "")
        if not (
            len(parts) == 3
            and isinstance(authenticator, OAuthAuthenticator)
            and "".join([state, *parts]).isascii()
            and hmac.compare_digest(state, parts[0])
        ):
            raise Refusal("This login did not begin in this browser, or took too long. Try again.")
        if "code" not in request.query:
            raise Unauthenticated(f"The login was refused: {shown(request.query.get('error'))}.")
        attempt = self._attempt(request, authenticator, parts)
        user = await authenticator._finish(request, attempt, request.query["code"])
        return await self._login.admit(request, authenticator, user, by_redirect=True)

    def _attempt(
        self, request: web.Request, authenticator: OAuthAuthenticator, parts: list[str]
    ) -> Attempt:
        # The provider accepts only addresses that it knows, so a false Host header gains nothing.
        seen = f"{'https' if is_https(request) else 'http'}://{request.host}{self._prefix}"
        own = f"{self._public_url or seen}/oauth_callback"
        state, verifier, nonce = parts
        must_ask = self._login.session_cookie.has_logged_out(request)
        return Attempt(authenticator._redirect_uri(own), state, verifier, nonce, must_ask)

    async def _enter(self, request: web.Request, user: User) -> web.Response:
        response = _redirect(f"{self._prefix}/")
        secret = await self._tokens.open_session(user, logged_in_with(request))
        self._login.session_cookie.set(request, response, secret)
        return response


def _label(authenticator: Authenticator) -> str | None:
    if isinstance(authenticator, OAuthAuthenticator):
        return authenticator.label if authenticator._serves_browsers else None
    return "Kerberos" if isinstance(authenticator, KerberosAuthenticator) else None


def _redirect(location: str) -> web.Response:
    return web.Response(status=303, headers={"Location": location, "Cache-Control": "no-store"})
