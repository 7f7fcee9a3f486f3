"""Ends the reads and WebSockets that are open when their token is revoked, on any replica."""

import asyncio
from collections.abc import Awaitable
from typing import Any, TypeVar

from .._errors import Unavailable
from .._registry import Registry, Token

_Result = TypeVar("_Result")


class OpenRequests:
    def __init__(self, registry: Registry) -> None:
        self._store = registry.tokens
        self._open: dict[asyncio.Task[Any], Token] = {}

    async def until_revoked(self, token: Token, request: Awaitable[_Result]) -> _Result:
        """Await a request that changes nothing, and cut it short if the token is revoked."""
        task = asyncio.current_task()
        assert task
        self._open[task] = token
        try:
            return await request
        except asyncio.CancelledError:
            if task in self._open or task.uncancel():
                raise
            # Clients repeat a request after a 503, and not after a 401. So a program goes on if
            # `gateway login` has replaced its token, and otherwise gets its 401 then.
            raise Unavailable("The token was revoked while this request was open.") from None
        finally:
            self._open.pop(task, None)

    async def end_revoked(self) -> None:
        """This makes at most one query, however many requests are open."""
        gone = await self._store.removed(set().union(*map(_digests, self._open.values())))
        for task in [task for task, token in self._open.items() if _digests(token) & gone]:
            del self._open[task]
            task.cancel()


def _digests(token: Token) -> set[str]:
    """A session rests on the token that opened it, too."""
    return {token.digest, token.parent or token.digest}
