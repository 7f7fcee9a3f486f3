"""Requests to `/api/v2`: logging in, retrying, and turning refusals into exceptions."""

from __future__ import annotations

import asyncio
import contextlib
import io
import json
import os
import random
import re
import time
from collections.abc import Awaitable, Callable, Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, Any, TypeVar

from .. import _errors as errors
from .._auth import BasicAuth, FixedHeaderAuth
from .._settings import Settings
from .background import background, connection_limit
from .failures import no_such_field, no_such_route, not_a_gateway, unreachable
from .window import Window

if TYPE_CHECKING:
    from aiohttp import ClientResponse, ClientWebSocketResponse

_Reply = TypeVar("_Reply", bound="ClientResponse | ClientWebSocketResponse")

_LARGEST_INLINE_BODY = 512 * 1024
_PAGE_SIZE = 500
_POLL_PERIOD = 5
_POLLS_PER_SECOND = 20
_TRANSIENT_STATUSES = (429, 502, 503, 504)
# A gateway that never answered is more likely mistyped than restarting.
_RETRY_TIME_AT_FIRST_CONTACT = 2
# This client names a body's outermost fields itself. A user's own keys are below a dot.
_UNKNOWN_FIELD = re.compile(r"There is no field '(\w+)'\.")
_ERRORS: dict[int, type[errors.GatewayError]] = {
    401: errors.GatewayAuthError,
    403: errors.GatewayAuthError,
    404: errors.ClusterNotFoundError,
    409: errors.GatewayClusterError,
}
_ERRORS_BY_CODE: dict[str, type[errors.GatewayError]] = {
    "over_quota": errors.QuotaError,
    "over_limit": errors.OverLimitError,
    "upload_busy": errors.OverLimitError,
    "no_upload": errors.GatewayRequestError,
    "older_replica": errors.GatewayRequestError,
    "throttled": errors.LoginThrottled,
    "no_build": errors.GatewayRequestError,
    "build_conflict": errors.GatewayRequestError,
    "no_job": errors.JobNotFoundError,
    "job_conflict": errors.JobError,
    "no_output": errors.GatewayRequestError,
    "no_secret": errors.GatewayRequestError,
    "no_schedule": errors.ScheduleNotFoundError,
    "schedule_conflict": errors.GatewayRequestError,
}


class Http:
    """Sends requests to one gateway, and retries those that fail for a passing reason.

    Every route of v2 is safe to repeat: a create has an idempotency key, and a job has its id. A
    token or join ticket that is made twice leaves one that nobody knows, and that expires.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._has_answered = self._is_gateway = False
        self._polling = 0

    async def json(self, method: str, path: str, **details: Any) -> Any:
        """Send a request as `request` does, and return its reply's parsed JSON."""
        reply = await self.request(method, path, **details)
        try:
            return json.loads(await reply.read())
        except ValueError:
            raise not_a_gateway(self.settings, reply) from None

    async def long_poll(
        self, path: str, query: Mapping[str, Any], after: int, hold: float
    ) -> dict[str, Any]:
        """Fetch the report at `path` once its revision is past `after`, or after `hold` seconds.

        If the gateway or this process can spare no connection for the wait, this method sleeps
        and then makes a plain request.
        """
        if background().long_polls < connection_limit() * 2 // 3:
            background().long_polls += 1
            try:
                held = {**query, "after": after, "wait": hold}
                with contextlib.suppress(errors.OverLimitError):
                    return dict(
                        await self.json("GET", path, query=held, hold=hold, retry_over_limit=False)
                    )
            finally:
                background().long_polls -= 1
        self._polling += 1
        try:
            pause = max(_POLL_PERIOD, self._polling / _POLLS_PER_SECOND)
            await asyncio.sleep(min(hold, pause) * random.uniform(0.5, 1))
        finally:
            self._polling -= 1
        return dict(await self.json("GET", path, query=query))

    async def pages(
        self, path: str, query: Mapping[str, Any], window: Window, time_key: str = "created_at"
    ) -> list[Any]:
        """Fetch as many pages of a list as the window needs, and return its items, newest first."""
        query, items = {**query, "limit": min(window.limit or _PAGE_SIZE, _PAGE_SIZE)}, list[Any]()
        while True:
            page = await self.json("GET", path, query=query)
            wanted = window.cut(page["items"], time_key)
            items += wanted
            is_full = window.limit is not None and len(items) >= window.limit
            if is_full or len(wanted) < len(page["items"]) or page["next"] is None:
                return items[: window.limit]
            query["cursor"] = page["next"]

    async def request(
        self,
        method: str,
        path: str,
        *,
        body: Any = None,
        query: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        hold: float = 0,
        stream: bool = False,
        retry_over_limit: bool = True,
    ) -> ClientResponse:
        """Send a request, with retries, and return the reply or raise a `GatewayError`.

        A `body` of bytes is sent as it is, and any other as JSON. `hold` is how many seconds the
        request may take beyond the usual timeout. With `stream`, the caller reads the body and must
        close the reply; the timeout then applies to each read, and only if `hold` is given.
        """
        import aiohttp

        limit = self.settings.timeout + hold
        timeout = aiohttp.ClientTimeout(
            total=None if stream else limit,
            sock_read=limit if stream and hold else None,
            connect=self.settings.timeout,
        )
        data = body if body is None or isinstance(body, bytes) else _encode_json(body)
        media_type = "application/octet-stream" if isinstance(body, bytes) else "application/json"
        details: dict[str, Any] = {
            "params": {k: str(v) for k, v in (query or {}).items() if v is not None},
            "timeout": timeout,
            "allow_redirects": False,  # A redirect would turn a POST into a GET.
            "ssl": self.settings.tls,
            "proxy": self.settings.http_proxy,
            "max_field_size": self.settings.max_header_size,
            "max_headers": self.settings.max_headers,
        }
        headers = {"Content-Type": media_type, **(headers or {})}
        url, failing_since, delay = f"{self.settings.address}/api{path}", None, 0.05

        def send(headers: dict[str, str]) -> Awaitable[ClientResponse]:
            # aiohttp writes a file object in pieces, so a large body does not block the loop.
            content = io.BytesIO(data) if data and len(data) > _LARGEST_INLINE_BODY else data
            return background().session.request(
                method, url, data=content, headers=headers, **details
            )

        while True:
            try:
                reply = await self._send_with_login(send, headers)
                self._has_answered = True
                if not (stream and reply.status < 300):
                    await reply.read()
            except aiohttp.ClientSSLError as error:
                raise unreachable(self.settings, error) from None
            except (aiohttp.ClientError, TimeoutError) as error:
                failure: Exception = unreachable(self.settings, error)
            else:
                if reply.status < 300:
                    await self._require_gateway(path, reply)
                    return reply
                failure = await self._refusal(reply)
                if reply.status not in _TRANSIENT_STATUSES or isinstance(
                    failure, errors.LoginThrottled
                ):
                    raise failure
            retry_time, longest_delay = self._retry_time(), 1
            if isinstance(failure, errors.OverLimitError):
                if not retry_over_limit:
                    raise failure
                # A transfer waits its turn behind the user's others, which may each take `hold`.
                retry_time, longest_delay = retry_time and retry_time + hold, _POLL_PERIOD
            failing_since = failing_since or time.monotonic()
            if time.monotonic() + delay - failing_since > retry_time:
                raise failure
            await asyncio.sleep(delay * random.uniform(0.5, 1))
            delay = min(2 * delay, longest_delay)

    async def websocket(self, path: str, query: Mapping[str, str]) -> ClientWebSocketResponse:
        """Open a WebSocket, without retries, or raise a `GatewayError`."""
        import aiohttp

        from .websockets import NotUpgraded, connect

        async def send(headers: dict[str, str]) -> ClientWebSocketResponse | ClientResponse:
            try:
                return await connect(self.settings, f"/api{path}", query, headers)
            except NotUpgraded as refusal:
                return refusal.reply

        try:
            reply = await self._send_with_login(send, {})
        except (aiohttp.ClientError, OSError) as error:
            raise unreachable(self.settings, error) from None
        if isinstance(reply, aiohttp.ClientWebSocketResponse):
            return reply
        raise await self._refusal(reply)

    async def _send_with_login(
        self, send: Callable[[dict[str, str]], Awaitable[_Reply]], headers: dict[str, str]
    ) -> _Reply:
        """Send credentials at once if they are fixed, and otherwise in answer to a 401."""
        import aiohttp

        auth = self.settings.auth
        if isinstance(auth, FixedHeaderAuth):
            return await send(headers | auth.pre_request(None)[0])
        reply = await send(headers)
        if isinstance(reply, aiohttp.ClientResponse) and reply.status == 401:
            await reply.read()
            credentials, context = await asyncio.to_thread(auth.pre_request, reply)
            reply = await send(headers | (credentials or {}))
            # An open WebSocket shows no headers; the scheduler's certificate vouches for it.
            if isinstance(reply, aiohttp.ClientResponse):
                auth.post_response(reply, context)
        return reply

    async def _require_gateway(self, path: str, reply: ClientResponse) -> None:
        """Raise if the reply is from some other server, of which many say 200 to anything."""
        # A gateway names every request. In case a proxy drops that header, it is asked its version.
        if self._is_gateway or "X-Request-Id" in reply.headers:
            self._is_gateway = True
        elif path != "/version":
            with contextlib.ExitStack() as on_failure:
                on_failure.callback(reply.close)
                about = await self.json("GET", "/version")
                if not (isinstance(about, dict) and "version" in about):
                    raise not_a_gateway(self.settings, reply)
                on_failure.pop_all()
            self._is_gateway = True

    def _retry_time(self) -> float:
        limit = self.settings.retry_time
        return limit if self._has_answered else min(limit, _RETRY_TIME_AT_FIRST_CONTACT)

    async def _refusal(self, reply: ClientResponse) -> errors.GatewayError:
        try:
            body = json.loads(await reply.read())
            message, code = body["error"], body["code"]
        except (ValueError, KeyError, TypeError):
            message = code = None
        if not (isinstance(code, str) and isinstance(message, str)):
            error = not_a_gateway(self.settings, reply)
        elif code == "no_route":
            error = no_such_route(self.settings)
        elif field := _UNKNOWN_FIELD.match(message):
            error = no_such_field(field[1])
        else:
            error = self._gateways_error(reply, message, code)
        error._status, error._code = reply.status, code
        return error

    def _gateways_error(
        self, reply: ClientResponse, message: str, code: str
    ) -> errors.GatewayError:
        if reply.status == 401:
            message += self._login_hint(reply)
        otherwise = errors.GatewayServerError if reply.status >= 500 else errors.GatewayRequestError
        return (_ERRORS_BY_CODE.get(code) or _ERRORS.get(reply.status, otherwise))(message)

    def _login_hint(self, reply: ClientResponse) -> str:
        auth, again = self.settings.auth, f"gateway login {self.settings.address}"
        if isinstance(auth, BasicAuth) and not auth.password:
            if "Basic" in reply.headers.get("WWW-Authenticate", ""):
                return f" Run `{again}`, or pass one in BasicAuth."
            return f" Choose one with auth=, or run `{again}`."
        return f" Run `{again}`." if self.settings.is_saved_login else ""


def _encode_json(body: Any) -> bytes:
    def plain(value: Any) -> object:
        if isinstance(value, Mapping):
            return dict(value)
        if isinstance(value, timedelta):
            return value.total_seconds()
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if hasattr(value, "item"):
            return value.item()  # This turns a NumPy number into Python's.
        raise errors.GatewayRequestError(f"A {type(value).__name__} cannot be sent to the gateway.")

    try:
        return json.dumps(body, default=plain, ensure_ascii=False).encode()
    except UnicodeEncodeError:
        raise errors.GatewayRequestError(
            "An argument or a file's name has bytes that are not UTF-8, so it cannot be sent."
        ) from None
