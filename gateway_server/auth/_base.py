from dataclasses import dataclass
from typing import Any, ClassVar

from aiohttp import web
from traitlets import Dict, Unicode
from traitlets.config import LoggingConfigurable

from .._errors import Forbidden
from .._text import normal_name
from ..models import InvalidUserName, User
from ..traits import Duration, Names


@dataclass(frozen=True, slots=True)
class Caveats:
    """Why a request's credentials may show less than their user has. Tokens lose nothing by it."""

    as_of: float | None = None
    """When the groups and the admin flag were true, if that was before this request."""
    may_hide_admin: bool = False
    may_hide_groups: bool = False
    """Whether a login by way of the provider's own page may give groups that this one lacks."""
    lookup_failed: bool = False
    """Whether the user's groups could not be found out, so that having none means nothing."""


CAVEATS = web.RequestKey("caveats", Caveats)
MAKES_TOKEN = web.RequestKey("makes_token", bool)
"""A token outlasts any cache, so an answer that was cached must not make one."""


class Authenticator(LoggingConfigurable):
    """These settings apply to every authenticator."""

    schemes: ClassVar[tuple[str, ...]] = ()
    """Those of `Authorization` that are for it. With none, it is asked about every request."""

    admin_users = Names(help="These users are admins.").tag(config=True)
    admin_groups = Names(help="So are the members of these groups.").tag(config=True)
    allowed_users = Names(
        help="If this or `allowed_groups` is set, only those named there and admins are let in."
    ).tag(config=True)
    allowed_groups = Names(help="The same for the members of groups.").tag(config=True)
    groups = Dict(
        Names(),
        key_trait=Unicode(),
        help="Members by group, such as `{'research': ['alice']}`, beside what a login tells.",
    ).tag(config=True)
    cookie_name = Unicode(
        "cluster-gateway", help="The cookie that saves dask-gateway's client a round trip."
    ).tag(config=True)
    cache_max_age = Duration(
        "5 minutes",
        help="How long that cookie stands in for credentials, and how long JupyterHub's word on "
        "a token is kept. 0 turns both off.",
    ).tag(config=True)

    async def setup(self, app: web.Application) -> None:
        """Called once, before the gateway listens."""

    async def cleanup(self) -> None:
        """Called once, when the gateway ends."""

    async def authenticate(self, request: web.Request) -> User | tuple[User, Any]:
        """Return the user, perhaps with a context for `pre_response`; or raise `unauthorized`."""
        raise NotImplementedError

    async def pre_response(
        self, request: web.Request, response: web.StreamResponse, context: Any = None
    ) -> None:
        """Amend the headers of the reply to a request that `authenticate` accepted."""

    def _check_settings(self) -> None:
        """Raise `TraitError` for what would keep it from working."""

    def _configured_password(self, user: User) -> str | None:
        """The password in the settings with which `authenticate` would return this user."""
        return None

    def _forget(self, name: str) -> None:
        """Drop what is cached about this user."""

    def _admitted(self, user: User) -> User:
        """The user, with what the settings add, unless the settings keep them out."""
        user = self._with_configured_rights(user)
        is_listed = user.name in self.allowed_users or user.groups.intersection(self.allowed_groups)
        if (self.allowed_users or self.allowed_groups) and not (is_listed or user.admin):
            raise Forbidden(f"{user.name} is not among those who may use this gateway.")
        return user

    def _with_configured_rights(self, user: User) -> User:
        groups = user.groups.union(g for g, members in self.groups.items() if user.name in members)
        is_admin = user.admin or self._names_as_admin(user.name, groups)
        is_same = groups == user.groups and is_admin == user.admin
        return user if is_same else User(user.name, groups, is_admin)

    def _names_as_admin(self, name: str, groups: frozenset[str]) -> bool:
        return name in self.admin_users or not groups.isdisjoint(self.admin_groups)


def unauthorized(kind: str, message: str = "Credentials are needed.") -> web.HTTPUnauthorized:
    """A 401 that asks for the scheme `kind`."""
    return web.HTTPUnauthorized(headers={"WWW-Authenticate": kind}, text=message)


def exact(name: str) -> str:
    """Two names that another service keeps apart must not become one here."""
    if normal_name(name) != name:
        raise InvalidUserName(f"The name {name!a} could be taken for another, so it is refused.")
    return name


def authorization(request: web.BaseRequest) -> tuple[str, str]:
    """The header's scheme, in lower case, and what follows it."""
    scheme, _, credentials = request.headers.get("Authorization", "").strip().partition(" ")
    return scheme.lower(), credentials.strip()
