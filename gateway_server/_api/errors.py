"""Turns every error into a reply of the form `{"error": sentence, "code": name}`."""

import logging
import re
from collections.abc import Mapping
from http import HTTPStatus

from aiohttp import web
from aiohttp.typedefs import Handler

from .._errors import Refusal

log = logging.getLogger(__name__)

_CODES = {401: "unauthenticated", 404: "no_route"}
_NO_ROUTE = "This is a cluster-gateway, but it has no such route. See api/v2/openapi.json."
_BODY_HEADERS = ("content-type", "content-length")


async def explain_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except Refusal as refusal:
        return _reply(request, refusal.status, refusal.code, str(refusal), refusal.headers)
    except web.HTTPError as error:
        code = _CODES.get(error.status) or HTTPStatus(error.status).name.lower()
        headers = {k: v for k, v in error.headers.items() if k.lower() not in _BODY_HEADERS}
        message = _NO_ROUTE if error.status == 404 else error.text or error.reason
        return _reply(request, error.status, code, message, headers)
    except web.HTTPException:
        raise
    except Exception:
        if request.transport is None or request.transport.is_closing():
            return web.Response(status=HTTPStatus.BAD_REQUEST)  # The caller has hung up.
        # The log gets the route's pattern, because a path may hold a dashboard's secret.
        log.exception("Could not serve %s %s", request.method, request.match_info.route.resource)
        return _reply(
            request, 500, "internal", "An internal error; the gateway's log has more.", {}
        )


def _reply(
    request: web.Request, status: int, code: str, message: str, headers: Mapping[str, str]
) -> web.Response:
    if request.writer.output_size and request.transport:
        request.transport.close()  # A stream is under way, and only a break can say that it failed.
    # For most statuses, dask-gateway's client shows the reason phrase and nothing else.
    phrase = re.sub(r"[^ -~]", "?", message)[:300] if "/api/v1/" in request.path else None
    if "text/html" in request.headers.get("Accept", "") and "/api/" not in request.path:
        plain = {**headers, "X-Content-Type-Options": "nosniff"}
        return web.Response(text=message, status=status, headers=plain)  # A person is reading.
    body = {"error": message, "code": code}
    return web.json_response(body, status=status, reason=phrase, headers=headers)
