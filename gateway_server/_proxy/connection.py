"""An HTTP connection, which counts against a user from a request of theirs until it closes."""

import asyncio
from typing import Any, cast

from aiohttp import StreamReader, web
from aiohttp.http_exceptions import BadHttpMessage, LineTooLong

from .._units import format_size
from .allowances import Allowances, OverLimit, Pool

_SMALL_BODY = 64 * 1024
# This much may arrive after a request's head before its handler has begun, with room to spare.
_READ_AHEAD = 1024**2


class Connection(web.RequestHandler):
    """Keeps the charges for one socket until it closes.

    A handler's end frees no descriptor, because a caller who does not read its reply keeps the
    socket open.
    """

    def __init__(self, server: web.Server, allowances: Allowances, **settings: Any) -> None:
        super().__init__(server, loop=asyncio.get_running_loop(), **settings)
        self.allowances = allowances
        self.is_within_allowance = False
        """Whether the latest request fits its user's allowance. If not, the socket closes after it.
        """
        self._charged: tuple[Pool, str] | None = None
        self._caller: tuple[Pool, str] | None = None
        self._upstream = self._buffered = self._head_size = 0
        self._body: StreamReader | None = None
        self._is_websocket = self._is_closed = False
        self._task: asyncio.Task[Any] | None = None
        self._ends_on_hang_up = False

    def begin(self, request: web.BaseRequest) -> None:
        """Start a request. Call this from its task, which ends once the reply is written."""
        self._end(self._task)  # The earlier task's callback may not have run yet.
        self.is_within_allowance, self._body, self._head_size = False, request.content, 0
        if self._charged:
            pool, user = self._charged
            pool.note_busy(user, self._drop)
        elif not self._is_closed:
            self.allowances.add_unclaimed(self._drop)
        self._task = cast(asyncio.Task[Any], asyncio.current_task())
        self._task.add_done_callback(self._end)

    def charge(self, pool: Pool, user: str, *, is_long_lived: bool, upstream: int = 0) -> None:
        """Count the connection against `user`, with those that the request opens upstream.

        Past the allowance, a request that would be held open is refused. Any other is served,
        because stopping and deleting must always work.
        """
        if self._is_closed:
            if is_long_lived:
                raise ConnectionResetError
            return
        self._caller = pool, user
        if self._caller == self._charged and not upstream and pool.is_within_allowance(user):
            self.is_within_allowance = True
            return
        self._uncharge()
        try:
            pool.take(user, 1 + upstream)
        except OverLimit:
            self.allowances.add_unclaimed(self._drop)
            if is_long_lived:
                raise
        else:
            self._charged, self._upstream, self.is_within_allowance = self._caller, upstream, True

    def reserve(self, size: int, *, is_under_way: bool = False) -> None:
        """Count `size` bytes in all against the request's user, until the reply is written."""
        if self._caller and size > max(self._buffered, _SMALL_BODY):
            pool, user = self._caller
            pool.give_back(user, size=self._buffered)
            self._buffered = 0
            pool.take_memory(user, size, is_under_way=is_under_way)
            self._buffered = size

    async def take_turn(self) -> None:
        """Wait before work that a held request repeats, so that many cannot fill the processor."""
        if self._charged:
            pool, user = self._charged
            await asyncio.sleep(pool.next_turn(user))

    def cancel_on_hang_up(self) -> None:
        """Cancel the handler if the caller hangs up. Only a request that changes nothing may."""
        self._ends_on_hang_up = True

    def data_received(self, data: bytes) -> None:
        # aiohttp bounds each header and the number of headers, but the two multiplied are far too
        # many bytes.
        if not self._is_websocket and (self._body is None or self._body.is_eof()):
            self._head_size += len(data)
        if self._head_size > self.max_field_size + _READ_AHEAD:
            self._drop()
        else:
            super().data_received(data)

    def set_parser(self, *args: Any, **kwargs: Any) -> None:
        self._is_websocket = True
        super().set_parser(*args, **kwargs)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        # aiohttp forgets its transport on closing it, which a stalled reader can drag out.
        self._socket = cast(asyncio.Transport, transport)
        super().connection_made(transport)

    def connection_lost(self, exc: BaseException | None) -> None:
        self._is_closed = True
        self._uncharge()
        if self._task and self._ends_on_hang_up:
            self._task.cancel()
        super().connection_lost(exc)

    def handle_error(
        self,
        request: web.BaseRequest,
        status: int = 500,
        exc: BaseException | None = None,
        message: str | None = None,
    ) -> web.StreamResponse:
        """Reword aiohttp's refusal of a large head, which names no setting and quotes secrets."""
        if isinstance(exc, LineTooLong):
            error = (
                f"A header may have {format_size(self.max_field_size)} (c.Proxy.max_header_size), "
                f"and a URL {format_size(self.max_line_size)} (c.Proxy.max_url_size)."
            )
        elif isinstance(exc, BadHttpMessage) and "Too many headers" in exc.message:
            error = f"A request may have {self.max_headers} headers (c.Proxy.max_headers)."
        else:
            return super().handle_error(request, status, exc, message)
        response = web.json_response({"error": error, "code": "too_large"}, status=431)
        response.force_close()
        return response

    def _end(self, task: asyncio.Task[Any] | None) -> None:
        if task is None or task is not self._task:
            return
        if self._caller and (self._upstream or self._buffered):
            pool, user = self._caller
            pool.give_back(user, self._upstream, self._buffered)
        self._caller = self._task = None
        self._upstream, self._buffered, self._ends_on_hang_up = 0, 0, False
        if self._charged:
            pool, user = self._charged
            pool.note_idle(user, self._drop)

    def _uncharge(self) -> None:
        self.allowances.remove_unclaimed(self._drop)
        if self._charged:
            (pool, user), self._charged = self._charged, None
            pool.note_busy(user, self._drop)
            pool.give_back(user, 1)

    def _drop(self) -> None:
        self._is_closed = True
        self._uncharge()
        self._socket.abort()


def connection_of(request: web.BaseRequest) -> Connection:
    return cast(Connection, request.protocol)


def is_websocket(request: web.BaseRequest) -> bool:
    return request.headers.get("Upgrade", "").lower() == "websocket"
