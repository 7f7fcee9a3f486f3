"""A token's origin is the login that made it. The token can do no more than that login could.

Rights are worked out at each use, from the origin and the present settings. Those stored with the
token when it was made are their upper limit.
"""

import contextlib
import hmac
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace

from .._errors import Forbidden
from .._model import LastLogin
from .._registry import Token
from ..auth import Authenticator, KerberosAuthenticator, OIDCAuthenticator, SimpleAuthenticator
from ..auth._base import Caveats
from ..models import SERVICE_PREFIX, User


@dataclass(frozen=True, slots=True)
class RealLogin:
    """A login through an authenticator, as opposed to one with a token or a cookie of ours."""

    authenticator: str
    user: User
    """The user as the authenticator returned it, without what the settings add."""
    caveats: Caveats
    by_redirect: bool = False
    """Whether the browser went to the provider's own page for it."""


@dataclass(frozen=True, slots=True)
class Origin:
    """The stored form of a `RealLogin`. It is kept as JSON, so a new field needs a default."""

    authenticator: str
    user: str
    groups: list[str]
    admin: bool
    as_of: float
    by_redirect: bool
    password_mac: str | None
    """A keyed hash that shows whether the password has changed, and cannot be used to guess it."""
    for_service: bool = False
    for_metrics: bool = False

    @classmethod
    def of(cls, token: Token) -> "Origin | None":
        """Return the token's origin, unless it has a parent or its release recorded none."""
        if not token.origin or token.parent:
            return None
        known = {field.name for field in fields(cls)}  # A newer replica may have stored more.
        return cls(**{key: value for key, value in token.origin.items() if key in known})


class Origins:
    def __init__(self, authenticators: Mapping[str, Authenticator], secret: str) -> None:
        """`secret` is the same on all replicas, and cannot be read from the database alone."""
        self._authenticators = authenticators
        self._key = hmac.digest(secret.encode(), b"the passwords that made tokens", "sha256")

    def record(self, login: RealLogin) -> Origin:
        user = login.user
        return Origin(
            authenticator=login.authenticator,
            user=user.name,
            groups=sorted(user.groups),
            admin=user.admin,
            as_of=login.caveats.as_of or time.time(),
            by_redirect=login.by_redirect,
            password_mac=self._password_mac(self._authenticators[login.authenticator], user),
        )

    def holder(self, token: Token) -> User:
        """Return the user whom the token speaks for today, or raise `Forbidden` with the cause."""
        if origin := Origin.of(token):
            return self._holder_by_origin(token, origin)
        return self._holder_without_origin(token)

    def narrowed(self, token: Token, login: RealLogin) -> Token:
        """Return the token without the rights that a later login shows its user to have lost."""
        user, caveats, origin = login.user, login.caveats, Origin.of(token)
        if caveats.lookup_failed and not user.groups:  # A subclass may have found groups elsewhere.
            return token
        as_of = caveats.as_of or float("inf")
        if origin is None:
            # If the site has several authenticators, another one with other groups may have made
            # the token.
            is_own = not token.parent and not token.owner.startswith(SERVICE_PREFIX)
            if is_own and len(self._authenticators) == 1 and token.created_at <= as_of:
                return self._narrowed_without_origin(token, login)
            return token
        is_same_account = (origin.authenticator, origin.user) == (login.authenticator, user.name)
        if not is_same_account or as_of < origin.as_of:
            return token
        if not (caveats.may_hide_groups and origin.by_redirect):
            origin = replace(origin, groups=sorted(user.groups.intersection(origin.groups)))
        if not (user.admin or caveats.may_hide_admin):
            origin = replace(origin, admin=False)
        return replace(token, origin=asdict(origin))

    def last_login(self, user: User, origin: Origin | None) -> LastLogin:
        """Return what a new schedule knows of its owner, who has logged in with this origin."""
        if origin is None:
            return LastLogin(None, user.name, tuple(sorted(user.groups)))
        groups = tuple(sorted(user.groups) if origin.for_service else origin.groups)
        return LastLogin(
            origin.authenticator, origin.user, groups, origin.as_of, origin.by_redirect
        )

    def after_login(self, last: LastLogin, login: RealLogin) -> LastLogin:
        """Return the later of the two logins, unless the new one may not show all groups."""
        caveats, origin = login.caveats, self.record(login)
        is_partial = caveats.may_hide_groups and last.by_redirect
        if is_partial or (caveats.lookup_failed and not origin.groups) or origin.as_of < last.as_of:
            return last
        return self.last_login(login.user, origin)

    def acting_for(self, owner: str, last: LastLogin) -> User:
        """Return the owner with today's settings but never as an admin, or raise `Forbidden`."""
        if owner.startswith(SERVICE_PREFIX):
            return User(owner, last.groups)
        refusal = Forbidden(
            f"The login that {owner} last used, {last.authenticator}, is turned off."
        )
        for name, authenticator in self._authenticators.items():
            try:
                if last.authenticator in (name, None):
                    return User(owner, authenticator._admitted(User(owner, last.groups)).groups)
            except Forbidden as error:
                refusal = error
        raise refusal

    def _holder_by_origin(self, token: Token, origin: Origin) -> User:
        if (authenticator := self._authenticators.get(origin.authenticator)) is None:
            raise Forbidden(f"The login that made it, {origin.authenticator}, is turned off.")
        maker = User(origin.user, origin.groups, origin.admin)
        if self._password_mac(authenticator, maker) != origin.password_mac:
            raise Forbidden("The password that made it has been changed.")
        if origin.for_metrics and not authenticator._with_configured_rights(maker).admin:
            raise Forbidden(f"{origin.user}, who made it, is no longer an admin.")
        if origin.for_service:
            is_admin = token.admin and authenticator._with_configured_rights(maker).admin
            return User(token.owner, token.groups, is_admin)
        return _limited(token, [authenticator._admitted(maker)])

    def _holder_without_origin(self, token: Token) -> User:
        """Give the token whatever any of the authenticators could have given it."""
        if token.is_session:
            raise Forbidden("It is from before an upgrade of the gateway.")
        if token.owner.startswith(SERVICE_PREFIX):
            return User(token.owner, token.groups, token.admin)
        admitted = []
        for authenticator in self._authenticators.values():
            with contextlib.suppress(Forbidden):
                admitted.append(authenticator._admitted(_presumed_maker(authenticator, token)))
        if not admitted:
            raise Forbidden(f"{token.owner} is not among those who may use this gateway.")
        return _limited(token, admitted)

    def _narrowed_without_origin(self, token: Token, login: RealLogin) -> Token:
        if login.caveats.may_hide_groups:
            return token
        user = self._authenticators[login.authenticator]._with_configured_rights(login.user)
        is_admin = token.admin and (user.admin or login.caveats.may_hide_admin)
        return replace(token, groups=sorted(user.groups.intersection(token.groups)), admin=is_admin)

    def _password_mac(self, authenticator: Authenticator, user: User) -> str | None:
        if not (password := authenticator._configured_password(user)):
            return None
        return hmac.digest(self._key, ascii((user.name, password)).encode(), "sha256").hex()


def _presumed_maker(authenticator: Authenticator, token: Token) -> User:
    """Return the most rights that the authenticator can have given. A subclass can give any."""
    if type(authenticator) is SimpleAuthenticator:
        return User(token.owner, admin=token.admin and bool(authenticator.admin_password))
    if type(authenticator) in (OIDCAuthenticator, KerberosAuthenticator):
        return User(token.owner, token.groups)
    return User(token.owner, token.groups, token.admin)


def _limited(token: Token, makers: list[User]) -> User:
    groups = (group for group in token.groups if any(group in one.groups for one in makers))
    return User(token.owner, groups, token.admin and any(one.admin for one in makers))
