"""The methods of `Gateway` that concern neither clusters nor jobs."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Generator
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast, overload

from .._api import ApiClient
from .._audit_entries import AuditEntry, parse_audit_entry
from .._line_reports import Waiter
from .._modes import Asynchronous, Blocking, ModeT, blocking_or_async
from .._reports import Quota, from_json, parse_quota
from .._settings import moment
from .._transport.background import background
from .._transport.window import Since, Window
from .._version import client_version

if TYPE_CHECKING:
    from tornado.ioloop import IOLoop

_Result = TypeVar("_Result")


class GatewayBase(ApiClient[ModeT]):
    """The event loop, the context managers, and requests about the user and the gateway itself."""

    _loop: IOLoop | None = None

    @property
    def asynchronous(self) -> bool:
        """Whether methods return coroutines instead of blocking."""
        return self._asynchronous

    @property
    def loop(self) -> IOLoop:
        """The event loop on which the Dask clients of this gateway's clusters run.

        Unless you gave one, it is the current loop if the gateway is asynchronous, and otherwise
        a loop in a background thread.
        """
        from tornado.ioloop import IOLoop

        async def current() -> IOLoop:
            return IOLoop.current()

        if self._loop is None:
            if self._asynchronous or background().is_current:
                self._loop = IOLoop.current()
            else:
                self._loop = background().run(current)
        return self._loop

    @overload
    def sync(
        self: GatewayBase[Blocking],
        func: Callable[..., Awaitable[_Result]],
        *args: Any,
        **kwargs: Any,
    ) -> _Result: ...

    @overload
    def sync(
        self: GatewayBase[Asynchronous], func: Callable[..., _Result], *args: Any, **kwargs: Any
    ) -> _Result: ...

    @overload
    def sync(self, func: Callable[..., Any], *args: Any, **kwargs: Any) -> Any: ...

    def sync(self, func: Callable[..., object], *args: Any, **kwargs: Any) -> object:
        """Run an async function on `loop`.

        Args:
            func: The async function. Whatever it raises is passed on.
            *args: Its positional arguments.
            **kwargs: Its keyword arguments.

        Returns:
            The function's result. If the gateway is asynchronous, await it.
        """
        if self._asynchronous:
            return func(*args, **kwargs)
        from distributed.utils import sync

        return sync(self.loop, cast("Callable[..., Awaitable[object]]", func), *args, **kwargs)

    @blocking_or_async
    def quotas(self) -> list[Quota]:
        """Fetch the limits that apply to you, and how much of each is in use.

        Returns:
            Your own quota, and then those of your groups and of backends. If the gateway is
            asynchronous, await it.
        """

        async def fetch() -> list[Quota]:
            return [parse_quota(raw) for raw in (await self._api.call("GET", "/quotas"))["items"]]

        return self._run(fetch)

    @blocking_or_async
    def line(self, *, scope: str = "mine", owner: str | None = None) -> list[Waiter]:
        """List the jobs, clusters, workers and builds that wait for room.

        Args:
            scope: `"mine"` or, for admins, `"all"`.
            owner: For admins: list this user's.

        Returns:
            The first 1,000 by their places. If the gateway is asynchronous, await it.
        """

        async def fetch() -> list[Waiter]:
            query = {"scope": scope, "owner": owner, "limit": 1000}
            found = await self._api.call("GET", "/line", query=query)
            return [from_json(Waiter, raw) for raw in found["items"]]

        return self._run(fetch)

    @blocking_or_async
    def audit(
        self,
        *,
        user: str | None = None,
        user_contains: str | None = None,
        cluster: str | None = None,
        since: Since | None = None,
        before: Since | None = None,
        limit: int | None = None,
    ) -> list[AuditEntry]:
        """Fetch what you have changed, and what was done to your things. An admin gets everybody's.

        Args:
            user: For admins: only this user's entries.
            user_contains: Only where the actor's or the owner's name has this text in it, in any
                letter case.
            cluster: Only the changes to the clusters with this name or alias.
            since: Only from then on: a `datetime`, a `date`, how long ago as a `timedelta`, or
                text such as `"2027-01-31"`, `"yesterday"` or `"7d"`.
            before: Only before then, written likewise.
            limit: Only this many, the newest.

        Returns:
            The entries, oldest first. If the gateway is asynchronous, await it.

        Raises:
            GatewayRequestError: `since`, `before` or `limit` is not valid.
            GatewayAuthError: You named another user and are not an admin.
        """
        query = {"user": user, "user_contains": user_contains, "cluster": cluster}
        window, end = Window.of(limit, since), None if before is None else moment("before", before)

        async def fetch() -> list[AuditEntry]:
            return list(map(parse_audit_entry, await self._api.audit(query, window, end)))

        return self._run(fetch)

    @blocking_or_async
    def revoke_tokens(self, owner: str) -> list[str]:
        """Revoke all of a user's API tokens and console sessions.

        The tokens that the user made for services are revoked too.

        Args:
            owner: The user's name. Only an admin may name another user.

        Returns:
            The ids of the revoked tokens. If the gateway is asynchronous, await it.

        Raises:
            GatewayAuthError: You named another user and are not an admin.
        """

        async def revoke() -> list[str]:
            return [token["id"] for token in await self._api.revoke_tokens(owner)]

        return self._run(revoke)

    @blocking_or_async
    def get_versions(self) -> dict[str, dict[str, str]]:
        """Fetch the versions of the gateway and of this client.

        Returns:
            `{"server": {"version": ...}, "client": {"version": ...}}`. If the gateway is
            asynchronous, await it.
        """

        async def fetch() -> dict[str, dict[str, str]]:
            return {"server": await self._api.version(), "client": {"version": client_version()}}

        return self._run(fetch)

    @blocking_or_async
    def close(self) -> None:
        """Do nothing. This method exists because dask-gateway's client has it.

        Connections are pooled for the whole process, and each cluster is closed by itself. If the
        gateway is asynchronous, await the call.
        """
        if self._asynchronous:
            return cast(None, asyncio.sleep(0))
        return None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        pass

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        pass

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()
