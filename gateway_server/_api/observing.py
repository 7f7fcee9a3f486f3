"""Gives each request an id and a log line, and counts it in the metrics."""

import functools
import logging
import random
import re
import time

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import Histogram

from .._login import CALLER
from .._monitoring import API_SECONDS
from .._request_id import REQUEST_ID
from .charging import is_wait

log = logging.getLogger(__name__)

_FIT_FOR_AN_ID = re.compile(r"[\w.:-]{1,64}", re.ASCII)


async def observe(request: web.Request, handler: Handler) -> web.StreamResponse:
    given = request.headers.get("X-Request-Id", "")
    REQUEST_ID.set(
        given if given and _FIT_FOR_AN_ID.fullmatch(given) else f"{random.getrandbits(64):016x}"
    )
    began = time.perf_counter()
    response = await handler(request)
    seconds = time.perf_counter() - began
    # The log gets the route's pattern, because a path may hold a dashboard's secret.
    resource = request.match_info.route.resource
    method, route = (request.method, resource.canonical) if resource else ("other", "none")
    if not (response.prepared or is_wait(request)):
        _histogram(method, route, response.status // 100).observe(seconds)
    if method == "GET" and not log.isEnabledFor(logging.DEBUG):
        return response
    is_routine = method in ("GET", "HEAD", "other") or route.endswith("/lease")
    # Events tell of builds and of members, whose many requests would drown the log.
    is_routine |= response.status < 400 and ("/builders/" in route or "/members/{name}" in route)
    if log.isEnabledFor(level := logging.DEBUG if is_routine else logging.INFO):
        user = request[CALLER].name if CALLER in request else None
        fields = {"route": route, "status": response.status, "seconds": round(seconds, 4)}
        fields |= {"method": method, "user": user}
        # Some requests succeed with no user, such as those that a job's driver makes.
        by = f" by {user}" if user else ""
        log.log(level, "%s %s%s: %d", method, route, by, response.status, extra={"fields": fields})
    return response


async def name_request(_: web.Request, response: web.StreamResponse) -> None:
    if request_id := REQUEST_ID.get():
        response.headers["X-Request-Id"] = request_id


@functools.cache
def _histogram(method: str, route: str, hundreds: int) -> Histogram:
    return API_SECONDS.labels(method, route, f"{hundreds}xx")
