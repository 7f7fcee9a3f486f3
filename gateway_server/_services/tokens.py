"""API tokens, and the browser sessions that are a kind of them."""

import contextlib
import hashlib
import secrets
import time
from collections.abc import Iterable, MutableMapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from cachetools import TTLCache

from .._errors import Forbidden, Invalid, NotFound, Unauthenticated, Unavailable
from .._registry import AuditEntry, Registry, Token
from .._text import is_one_line
from .._units import format_duration, parse_duration
from ..models import SERVICE_PREFIX, InvalidUserName, User
from .origins import Origin, Origins, RealLogin
from .permissions import remark, require_admin
from .schedule_owners import ScheduleOwners

TOKEN_PREFIX = "cgt_"
METRICS_PREFIX = "cgm_"
_USUAL_LIFETIME = 30 * 86400
_CHILD_PREFIX = "cgs_"  # This prefix marks a session that was opened with an API token, its parent.
_RECHECK_LOGIN_EVERY = 60
_MOST_HOLDERS = 4096


@dataclass(frozen=True, slots=True)
class TokenRequest:
    note: str = ""
    expires_in: float | str | None = None
    admin: bool = False
    service: str | None = None
    groups: Iterable[str] = ()
    metrics: bool = False


@dataclass(frozen=True, slots=True)
class TokenStatus:
    token: Token
    holder: User
    """The user with the rights that the token has today, or once had if it has ended."""
    ended: str | None = None
    """Why the settings no longer accept the token, if they do not."""


class Tokens:
    def __init__(
        self, registry: Registry, origins: Origins, longest_lifetime: float, session_lifetime: float
    ) -> None:
        self.session_lifetime = session_lifetime
        self._store = registry.tokens
        self._owners = ScheduleOwners(registry, origins)
        self._origins = origins
        self._longest_lifetime = longest_lifetime
        self._noted: MutableMapping[RealLogin, bool] = TTLCache(10_000, _RECHECK_LOGIN_EVERY)
        self._holders: dict[str, tuple[Token, User]] = {}

    async def identify(self, secret: str, *, is_session: bool) -> tuple[User, Token]:
        """Return the secret's user and token. A session and an API token cannot swap roles."""
        user, token = await self._identify(secret, is_session=is_session)
        if token.is_for_metrics:
            raise Unauthenticated("This token opens only schedulers' metrics.")
        return user, token

    async def identify_scraper(self, secret: str) -> User:
        """Return the service of a metrics token."""
        return (await self._identify(secret, is_session=False))[0]

    async def _identify(self, secret: str, *, is_session: bool) -> tuple[User, Token]:
        token = await self._store.use(_digest(secret)) if secret.isascii() else None
        if token is None or token.is_session != is_session:
            raise Unauthenticated("This token is not known here. It may have been revoked.")
        what = "session" if is_session else "token"
        if token.expires_at <= time.time():
            raise Unauthenticated(f"This {what} has expired.")
        source = await self._store.use(token.parent) if token.parent else token
        if source is None:
            raise Unauthenticated("The token that opened this session has been revoked.")
        # A token that changes is another object, and a reload makes this whole service anew.
        if (known := self._holders.get(source.digest)) and known[0] is source:
            return known[1], token
        try:
            holder = self._origins.holder(source)
        except Forbidden as cause:
            raise Unauthenticated(f"This {what} has ended. {cause}") from None
        if len(self._holders) >= _MOST_HOLDERS:
            self._holders.clear()
        self._holders[source.digest] = source, holder
        return holder, token

    async def note_login(self, login: RealLogin) -> None:
        """Take from the user's tokens what this login shows that the user has lost.

        Programs log in with every request, so a login that repeats is looked at once a minute.
        """
        if login not in self._noted:
            self._noted[login] = True
            with contextlib.suppress(Unavailable):  # Streams resume while the database is away.
                await self._narrow(login)
                await self._owners.note_login(login)

    async def create(
        self, user: User, used: Token | RealLogin, request: TokenRequest
    ) -> tuple[Token, str]:
        """Return a new token and its secret. `used` is what the request was logged in with."""
        if not self._longest_lifetime:
            raise Forbidden("This gateway gives out no API tokens.")
        if isinstance(used, RealLogin):
            origin = self._origins.record(used)
        elif used.is_session and (inherited := Origin.of(used)):
            origin = inherited
        elif used.is_session:
            raise Forbidden(
                "A session that was opened with a token cannot make tokens. "
                "Log out, and log in another way."
            )
        else:
            # Otherwise a stolen token could make another, and so outlive its revocation.
            raise Forbidden("A token cannot make tokens. Use the console, or another login.")
        lifetime, note = self._lifetime(request.expires_in), remark("note", request.note)
        stored = asdict(replace(origin, for_service=request.service is not None))
        if request.metrics:
            if request.service is None or request.admin or request.groups:
                raise Invalid("A metrics token needs a service, and has no other rights.")
            stored["for_metrics"] = True
        return await self._issue(user, _holder(user, request), used, stored, lifetime, note)

    async def open_session(self, user: User, used: Token | RealLogin) -> str:
        """Return a new session's secret. If an API token opens it, it has that token's rights and
        ends with it.
        """
        lifetime = self.session_lifetime
        if isinstance(used, RealLogin):
            origin = asdict(self._origins.record(used))
        else:
            origin = {"parent": used.digest}
            lifetime = min(lifetime, max(0, used.expires_at - time.time()))
        return (await self._issue(user, user, used, origin, lifetime, "", is_session=True))[1]

    def statuses(self, *tokens: Token) -> list[TokenStatus]:
        """Return each token's status. A session is judged by its parent, if that is given too."""
        by_digest = {token.digest: token for token in tokens}

        def status(token: Token) -> TokenStatus:
            as_made = User(token.owner, token.groups, token.admin)
            source = by_digest.get(token.parent or token.digest)
            try:
                return TokenStatus(token, self._origins.holder(source) if source else as_made)
            except Forbidden as cause:
                return TokenStatus(token, as_made, str(cause))

        return [status(token) for token in tokens]

    async def of(self, user: User, *, everybody: bool) -> list[Token]:
        if everybody:
            require_admin(user, "list everybody's tokens")
        return await self._store.of(None if everybody else user.name)

    async def revoke(self, user: User, token_id: str) -> Token:
        token = await self._store.get(token_id.strip().lower()) if is_one_line(token_id) else None
        if token is None or not (user.admin or token.owner == user.name):
            # The text may be a secret, pasted by mistake.
            raise NotFound("You have no token with that id.")
        action, what = ("logged_out", "session") if token.is_session else ("token_revoked", "token")
        message = f"Ended the {what} {token.id} of {token.owner}."
        await self._store.remove(token, AuditEntry(user.name, action, message, token.owner))
        return token

    async def revoke_all(self, user: User, owner: str) -> list[Token]:
        """End the owner's tokens and sessions, and the tokens that they made for services.

        If an admin does so to somebody else, that user's schedules are paused too.
        """
        try:
            owner = User(owner).name
        except InvalidUserName as error:
            raise Invalid(str(error)) from None
        if owner != user.name:
            require_admin(user, "revoke all of another user's tokens")

        def describe(ended: list[Token]) -> AuditEntry:
            ids = ", ".join(token.id for token in ended) or "there were none"
            message = f"Ended all tokens and sessions that {owner} has or made: {ids}."
            return AuditEntry(user.name, "tokens_revoked", message, owner)

        ended = await self._store.remove_all(owner, describe)
        if owner != user.name:  # This comes last, or one of the tokens could undo it.
            await self._owners.pause_all(owner, by=user.name)
        return ended

    async def _narrow(self, login: RealLogin) -> None:
        await self._store.revise(login.user.name, lambda one: self._origins.narrowed(one, login))

    async def _issue(
        self,
        by: User,
        holder: User,
        used: Token | RealLogin,
        origin: dict[str, Any],
        lifetime: float,
        note: str,
        *,
        is_session: bool = False,
    ) -> tuple[Token, str]:
        if isinstance(used, RealLogin):
            await self._narrow(used)  # `note_login` may have passed it over as a repeat.
        prefix = _CHILD_PREFIX if "parent" in origin else TOKEN_PREFIX
        prefix = METRICS_PREFIX if origin.get("for_metrics") else prefix
        secret, now = prefix + secrets.token_hex(24), time.time()
        token = Token(
            id=secrets.token_hex(6),
            digest=_digest(secret),
            is_session=is_session,
            owner=holder.name,
            groups=sorted(holder.groups),
            admin=holder.admin,
            note=note,
            created_at=now,
            expires_at=now + lifetime,
            origin=origin,
        )
        action, what = ("logged_in", "session") if is_session else ("token_created", "token")
        if holder.admin:
            what = f"admin {what}"
        elif token.is_for_metrics:
            what = f"metrics {what}"
        message = (
            f"Made the {what} {token.id} for {holder.name}, "
            f"to last {format_duration(lifetime)}. {note}"
        )
        entry = AuditEntry(by.name, action, message.strip(), holder.name)
        await self._store.add(token, entry, used if isinstance(used, Token) else None)
        for login in [login for login in self._noted if login.user.name == by.name]:
            self._noted.pop(login, None)  # This login has not been compared with the new token yet.
        return token, secret

    def _lifetime(self, asked: float | str | None) -> float:
        if asked is None:
            return min(_USUAL_LIFETIME, self._longest_lifetime)
        try:
            lifetime = parse_duration(asked)
        except ValueError as error:
            raise Invalid(f"expires_in {error}.") from None
        if not 0 < lifetime <= self._longest_lifetime:
            longest, wanted = format_duration(self._longest_lifetime), format_duration(lifetime)
            raise Invalid(f"expires_in takes more than 0 and up to {longest}, not {wanted}.")
        return lifetime


def _holder(user: User, request: TokenRequest) -> User:
    if request.admin or request.service is not None:
        require_admin(user, "make a token for an admin or a service")
    if request.service is None:
        if request.groups:
            raise Invalid("groups is for a service's token. Your own has your groups.")
        return User(user.name, user.groups, request.admin)
    try:
        name = User(request.service.strip().removeprefix(SERVICE_PREFIX)).name
        return User(
            SERVICE_PREFIX + name, [User(group).name for group in request.groups], request.admin
        )
    except InvalidUserName as error:
        raise Invalid(str(error).replace("A user", "A service's or group's")) from None


def _digest(secret: str) -> str:
    """Return the digest that is stored. The secret is long and random, so a fast hash will do."""
    if secret.startswith((_CHILD_PREFIX, METRICS_PREFIX)):
        # An older replica must not find these. It knows neither parents nor metrics tokens, and
        # would give them more rights.
        return hashlib.sha3_256(secret.encode()).hexdigest()
    return hashlib.sha256(secret.encode()).hexdigest()
