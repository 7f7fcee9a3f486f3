from dataclasses import dataclass
from typing import Any, ClassVar

from aiohttp import web
from traitlets import Dict, Unicode
from traitlets.config import LoggingConfigurable

from .._errors import Forbidden
from .._text import listed, normal_name
from ..models import InvalidUserName, User
from ..traits import Duration, Names

_NAMED = 20


@dataclass(frozen=True, slots=True)
class Caveats:
    """The ways in which a request's credentials may show fewer rights than their user has.

    A login that shows fewer rights normally takes them from the user's API tokens too. It does not
    if a caveat explains the difference.
    """

    as_of: float | None = None
    """When the groups and the admin flag were true, if that was before this request."""
    may_hide_admin: bool = False
    may_hide_groups: bool = False
    """Whether a browser login, on the provider's own page, may give groups that this one lacks."""
    lookup_failed: bool = False
    """Whether the lookup of the user's groups failed, so that an empty list proves nothing."""


CAVEATS = web.RequestKey("caveats", Caveats)
GROUPS_HINT = web.RequestKey("groups_hint", str)
"""Why the login may lack groups, for a user who is refused."""
MAKES_TOKEN = web.RequestKey("makes_token", bool)
"""Set on a request that makes an API token. The token outlasts any cache, so the authenticator must
ask its service afresh.
"""


class Authenticator(LoggingConfigurable):
    """The base class of authenticators. Its settings apply to every one of them.

    An authenticator finds out who sent a request. A subclass implements `authenticate`, and may
    implement `setup`, `cleanup` and `pre_response`. One instance serves all requests on the
    gateway's event loop, so its methods must not block. The gateway applies `admin_users`,
    `allowed_users` and the other settings here to the user whom the subclass returns.
    """

    schemes: ClassVar[tuple[str, ...]] = ()
    """The schemes of the `Authorization` header that this authenticator handles, such as `Basic`.
    If there are none, it is asked about every request.
    """

    _service_settings: ClassVar[str] = "the settings"

    admin_users = Names(help="These users are admins.").tag(config=True)
    admin_groups = Names(help="The members of these groups are admins.").tag(config=True)
    allowed_users = Names(
        help="If this or `allowed_groups` is set, only those named there and admins are let in."
    ).tag(config=True)
    allowed_groups = Names(help="Like `allowed_users`, for the members of these groups.").tag(
        config=True
    )
    groups = Dict(
        Names(),
        key_trait=Unicode(),
        help="Members by group, such as `{'research': ['alice']}`, beside what a login tells.",
    ).tag(config=True)
    cookie_name = Unicode(
        "cluster-gateway",
        help="The name of the cookie that saves dask-gateway's client a round trip.",
    ).tag(config=True)
    cache_max_age = Duration(
        "5 minutes",
        help="How long the cookie `cookie_name` stands in for credentials, and how long "
        "JupyterHub's answer about a token is cached. 0 turns both off.",
    ).tag(config=True)

    async def setup(self, app: web.Application) -> None:
        """Prepare for requests. The gateway calls this once, before this instance gets any.

        A reload that changes the authenticator's settings makes a new instance. That reload is
        refused if this adds anything to `app`, which only a restart can do.
        """

    async def cleanup(self) -> None:
        """Release what `setup` acquired. The gateway calls this once, when it is done with this."""

    async def authenticate(self, request: web.Request) -> User | tuple[User, Any]:
        """Return the user who sent the request.

        To pass something on to `pre_response`, return a pair of the user and that context. To
        refuse the credentials, raise what `unauthorized` returns; the gateway then tries the next
        authenticator, if the site has several.
        """
        raise NotImplementedError

    async def pre_response(
        self, request: web.Request, response: web.StreamResponse, context: Any = None
    ) -> None:
        """Amend the headers of the reply to a request that `authenticate` accepted.

        `context` is what `authenticate` returned beside the user, or None. The headers have not
        been sent yet.
        """

    @property
    def _is_customised(self) -> bool:
        """Whether a site's subclass has a say in who is let in, and by which credentials."""
        methods = (getattr(type(self), name, None) for name in ("authenticate", "get_token"))
        return any(one and not one.__module__.startswith(f"{__package__}.") for one in methods)

    def _check_settings(self) -> None:
        """Raise `TraitError` if the settings would keep this authenticator from working."""

    async def _try_service(self) -> str:
        """Say what was tried of the service that logins depend on, or raise `Unavailable`."""
        return "It has no service that the doctor can try."

    def _configured_password(self, user: User) -> str | None:
        """Return the password, if the settings hold one, that logs in as this user."""
        return None

    def _forget(self, name: str) -> None:
        """Drop what is cached about this user."""

    def _admitted(self, user: User) -> User:
        """Return the user with the rights that the settings add, or raise `Forbidden`."""
        user = self._with_configured_rights(user)
        is_listed = user.name in self.allowed_users or user.groups.intersection(self.allowed_groups)
        if (self.allowed_users or self.allowed_groups) and not (is_listed or user.admin):
            message = f"{user.name} is not among those who may use this gateway."
            if self.allowed_groups:
                message += f" This login's groups are: {listed(sorted(user.groups)[:_NAMED])}."
            raise Forbidden(message)
        return user

    def _with_configured_rights(self, user: User) -> User:
        groups = user.groups.union(g for g, members in self.groups.items() if user.name in members)
        is_admin = user.admin or self._names_as_admin(user.name, groups)
        is_same = groups == user.groups and is_admin == user.admin
        return user if is_same else user._copy(groups, is_admin)

    def _names_as_admin(self, name: str, groups: set[str]) -> bool:
        return name in self.admin_users or not groups.isdisjoint(self.admin_groups)


def unauthorized(kind: str, message: str = "Credentials are needed.") -> web.HTTPUnauthorized:
    """Return the 401 that an authenticator raises to refuse a request.

    `kind` is the value of the `WWW-Authenticate` header, such as `Basic`. The user reads `message`.
    """
    return web.HTTPUnauthorized(headers={"WWW-Authenticate": kind}, text=message)


def exact(name: str) -> str:
    """Return the name, unless normalising would change it.

    Two names that another service keeps apart must not become one user here.
    """
    if normal_name(name) != name:
        raise InvalidUserName(f"The name {name!a} could be taken for another, so it is refused.")
    return name


def authorization(request: web.BaseRequest) -> tuple[str, str]:
    """Return the `Authorization` header's scheme, in lower case, and its credentials."""
    scheme, _, credentials = request.headers.get("Authorization", "").strip().partition(" ")
    return scheme.lower(), credentials.strip()
