"""Every route, with every role."""

import hashlib
import re

import aiohttp
import pytest

from gateway_server._api import ROUTES
from gateway_server._registry import AuditFilter
from tests.rigs.builder import Builder
from tests.rigs.joining import make_ticket
from tests.rigs.simulation import ADMIN, basic

ROLES = {
    "nobody": None,
    "stranger": "bob",
    "viewer": "vera",
    "user": "rita",
    "admin": ADMIN,
    "owner": "alice",
}
ANYBODY = set(ROLES)
LOGGED_IN = ANYBODY - {"nobody"}
VIEW = {"viewer", "user", "admin", "owner"}
USE = {"user", "owner"}
STOP = {"admin", "owner"}
OWNER, ADMINS = {"owner"}, {"admin"}
EMPTY = hashlib.sha256().hexdigest()
YEARLY = {"name": "yearly", "cron": "@yearly", "command": ["true"]}

# In the order in which they are tried, so that what ends something comes last.
TABLE = [
    ("GET /api/health", None, ANYBODY),
    ("GET /api/version", None, ANYBODY),
    ("GET /api/v2/openapi.json", None, ANYBODY),
    ("GET /api/v2/login-methods", None, ANYBODY),
    ("GET /metrics", None, LOGGED_IN),
    ("GET /metrics/targets", None, LOGGED_IN),
    ("GET /metrics/clusters/{name}", None, VIEW),
    ("GET /api/v2/agents/{name}", None, set()),
    ("POST /api/v2/drivers/{name}", None, set()),
    ("GET /api/v2/drivers/{name}/files", None, set()),
    ("GET /api/v2/drivers/{name}/files/{number}", None, set()),
    ("GET /api/v2/drivers/{name}/inputs/{job}", None, set()),
    ("GET /api/v2/drivers/{name}/inputs/{job}/outputs", None, set()),
    ("GET /api/v2/drivers/{name}/inputs/{job}/output", None, set()),
    ("GET /api/v2/drivers/{name}/inputs/{job}/items", None, set()),
    ("GET /api/v2/drivers/{name}/inputs/{job}/items/{index}", None, set()),
    ("POST /api/v2/drivers/{name}/items", None, set()),
    ("POST /api/v2/drivers/{name}/uploads", None, set()),
    ("PUT /api/v2/drivers/{name}/uploads/{sha256}", None, set()),
    ("PUT /api/v2/drivers/{name}/outputs", None, set()),
    ("PUT /api/v2/drivers/{name}/use", None, set()),
    ("PUT /api/v2/drivers/{name}/ending", None, set()),
    ("POST /api/v2/builders/{name}", None, set()),
    ("GET /api/v2/builders/{name}/uv", None, set()),
    ("GET /api/v2/builders/{name}/inputs", None, set()),
    ("PUT /api/v2/builders/{name}/step", None, set()),
    ("POST /api/v2/builders/{name}/uploads", None, set()),
    ("PUT /api/v2/builders/{name}/uploads/{sha256}", None, set()),
    ("PUT /api/v2/builders/{name}/ending", None, set()),
    ("GET /api/v2/builders/{name}/indexes/{number}/{project}/", None, set()),
    ("GET /api/v2/builders/{name}/files/{token}/{file}", None, set()),
    ("GET /api/v2/builders/{name}/channels/{number}/{subdir}/{file}", None, set()),
    ("GET /api/v2/spares/{name}", None, set()),
    ("GET /api/v2/members/{name}/{member}/scheduler", None, set()),
    ("POST /api/v2/members/{name}/{member}/software", None, set()),
    ("GET /api/v2/members/{name}/{member}/archives/{sha256}", None, set()),
    ("GET /api/v2/members/{name}/{member}/relay/listeners/{listener}", None, set()),
    ("GET /api/v2/members/{name}/{member}/relay/calls/{callee}/{listener}", None, set()),
    ("GET /api/v2/members/{name}/{member}/relay/answers/{call}", None, set()),
    ("GET /api/v2/members/{name}/{member}/dismissal", None, set()),
    ("PUT /api/v2/members/{name}/{member}/retirement", None, set()),
    ("PUT /api/v2/members/{name}/{member}/exit", None, set()),
    ("POST /api/v2/members/{name}/{member}/successor", None, set()),
    ("GET /api/v2/joins/{name}/agent", None, set()),
    ("POST /api/v2/joins/{name}", None, set()),
    ("GET /api/v2/user", None, LOGGED_IN),
    ("POST /api/v2/session", None, LOGGED_IN),
    ("DELETE /api/v2/session", None, LOGGED_IN),
    ("GET /api/v2/tokens", None, LOGGED_IN),
    ("GET /api/v2/tokens?all=true", None, ADMINS),
    ("POST /api/v2/tokens", {}, LOGGED_IN),
    ("POST /api/v2/tokens", {"admin": True}, ADMINS),
    ("POST /api/v2/tokens", {"service": "ci"}, ADMINS),
    ("DELETE /api/v2/tokens/{token}", None, STOP),
    ("DELETE /api/v2/tokens?owner=alice", None, STOP),
    ("GET /api/v2/options", None, LOGGED_IN),
    ("GET /api/v2/quotas", None, LOGGED_IN),
    ("GET /api/v2/backends", None, LOGGED_IN),
    ("GET /api/v2/engines", None, LOGGED_IN),
    ("GET /api/v2/line", None, LOGGED_IN),
    ("GET /api/v2/line?scope=all", None, ADMINS),
    ("GET /api/v2/line?owner=alice", None, STOP),
    ("POST /api/v2/price", {}, LOGGED_IN),
    ("GET /api/v2/budgets", None, LOGGED_IN),
    ("GET /api/v2/overview", None, ADMINS),
    ("GET /api/v2/config", None, ADMINS),
    ("POST /api/v2/config/reload", None, ADMINS),
    ("GET /api/v2/clusters/{name}/use", None, VIEW),
    ("GET /api/v2/jobs/{job}/use?owner=alice", None, STOP),
    ("GET /api/v2/usage", None, LOGGED_IN),
    ("GET /api/v2/usage?user=alice", None, STOP),
    ("GET /api/v2/audit", None, LOGGED_IN),
    ("GET /api/v2/audit?user=alice", None, STOP),
    ("GET /api/v2/clusters", None, LOGGED_IN),
    ("GET /api/v2/clusters?scope=shared", None, LOGGED_IN),
    ("GET /api/v2/clusters?scope=all", None, ADMINS),
    ("GET /api/v2/clusters?owner=alice", None, STOP),
    ("POST /api/v2/clusters", {}, LOGGED_IN),
    ("GET /api/v2/clusters/{name}", None, VIEW),
    ("GET /api/v2/clusters/{name}/members", None, VIEW),
    ("GET /api/v2/clusters/{name}/events", None, VIEW),
    ("GET /api/v2/clusters/{name}/events/stream", None, VIEW),
    ("GET /api/v2/clusters/{name}/logs", None, VIEW),
    ("GET /api/v2/clusters/{name}/credentials", None, USE),
    ("GET /api/v2/clusters/{name}/streams/{stream}", None, USE),
    ("POST /api/v2/clusters/{name}/scale", {"count": 1}, USE),
    ("POST /api/v2/clusters/{name}/adapt", {"maximum": 2}, USE),
    ("POST /api/v2/clusters/{name}/join-tickets", {}, USE),
    ("GET /api/v2/clusters/{name}/join-tickets", None, VIEW),
    ("DELETE /api/v2/clusters/{name}/join-tickets/{ticket}", None, STOP),
    ("PUT /api/v2/clusters/{name}/lease", None, OWNER),
    ("DELETE /api/v2/clusters/{name}/lease", None, OWNER),
    ("POST /api/v2/clusters/{name}/dashboard-link", None, OWNER),
    ("PUT /api/v2/clusters/{name}/shares", {"user": "zoe"}, OWNER),
    ("DELETE /api/v2/clusters/{name}/shares?user=zoe", None, OWNER),
    ("PUT /api/v2/clusters/{name}/software", {}, OWNER),
    ("GET /api/v2/software", None, LOGGED_IN),
    ("GET /api/v2/builds", None, LOGGED_IN),
    ("GET /api/v2/builds?owner=alice", None, STOP),
    ("GET /api/v2/builds/{build}", None, STOP),
    ("GET /api/v2/builds/{build}/logs", None, STOP),
    ("DELETE /api/v2/builds/{build}", None, STOP),
    ("POST /api/v2/uploads", {"sizes": {EMPTY: 0}}, LOGGED_IN),
    ("PUT /api/v2/uploads/{sha256}", None, LOGGED_IN),
    ("GET /api/v2/jobs", None, LOGGED_IN),
    ("GET /api/v2/jobs?scope=all", None, ADMINS),
    ("GET /api/v2/jobs?owner=alice", None, STOP),
    ("GET /api/v2/jobs/{job}?owner=alice", None, STOP),
    ("GET /api/v2/jobs/{job}/logs?owner=alice", None, STOP),
    ("GET /api/v2/jobs/{job}/result?owner=alice", None, OWNER),
    ("GET /api/v2/jobs/{job}/outputs?owner=alice", None, OWNER),
    ("GET /api/v2/jobs/{job}/output?owner=alice&path=0/out", None, OWNER),
    ("GET /api/v2/jobs/{job}/items?owner=alice", None, STOP),
    ("GET /api/v2/jobs/{job}/items?owner=alice&with_data=true", None, OWNER),
    ("GET /api/v2/jobs/{job}/items/{index}?owner=alice", None, OWNER),
    ("POST /api/v2/jobs/{job}/stop?owner=alice", None, STOP),
    ("DELETE /api/v2/jobs/{job}?owner=alice", None, STOP),
    ("PUT /api/v2/secrets/{secret}", "hush", LOGGED_IN),
    ("PUT /api/v2/secrets/research%2FKEY", "hush", ADMINS),
    ("GET /api/v2/secrets", None, LOGGED_IN),
    ("GET /api/v2/secrets?owner=alice", None, STOP),
    ("DELETE /api/v2/secrets/{secret}?owner=alice", None, STOP),
    ("DELETE /api/v2/secrets/research%2FKEY", None, ADMINS),
    ("GET /api/v2/notifications", None, LOGGED_IN),
    ("GET /api/v2/notifications?owner=alice", None, STOP),
    ("GET /api/v2/notifications/key", None, LOGGED_IN),
    ("POST /api/v2/schedules", YEARLY | {"name": "other"}, LOGGED_IN),
    ("GET /api/v2/schedules", None, LOGGED_IN),
    ("GET /api/v2/schedules?scope=all", None, ADMINS),
    ("GET /api/v2/schedules/{schedule}?owner=alice", None, STOP),
    ("POST /api/v2/schedules/{schedule}/pause?owner=alice", None, STOP),
    ("POST /api/v2/schedules/{schedule}/resume?owner=alice", None, OWNER),
    ("GET /api/v1/options", None, LOGGED_IN),
    ("GET /api/v1/clusters/", None, LOGGED_IN),
    ("POST /api/v1/clusters/", {}, LOGGED_IN),
    ("GET /api/v1/clusters/{name}", None, VIEW),
    ("GET /api/v1/clusters/{name}?wait", None, USE),
    ("POST /api/v1/clusters/{name}/scale", {"count": 2}, USE),
    ("POST /api/v1/clusters/{name}/adapt", {}, USE),
    ("DELETE /api/v1/clusters/{name}", None, STOP),
    ("DELETE /api/v2/clusters/{name}", None, STOP),
    ("PUT /api/v2/backends/{backend}/drain", {}, ADMINS),
    ("DELETE /api/v2/backends/{backend}/drain", None, ADMINS),
    # Last, since what a job goes on to do shows in the audit trail.
    ("POST /api/v2/jobs/{job}/retry?owner=alice", None, OWNER),
    ("POST /api/v2/schedules/{schedule}/run?owner=alice", None, OWNER),
    ("POST /api/v2/schedules/{schedule}/backfill?owner=alice", {"start": "2020-01-01"}, OWNER),
    ("DELETE /api/v2/schedules/{schedule}?owner=alice", None, STOP),
    ("POST /api/v2/jobs", {"command": ["true"]}, LOGGED_IN),
]


def test_the_table_has_every_route():
    served = {f"{route.method} {route.path}" for routes in ROUTES for route in routes.all}
    listed = {request.partition("?")[0] for request, _, _ in TABLE}
    assert {request.replace("research%2FKEY", "{secret}") for request in listed} == served


@pytest.fixture
async def name(sim):
    sim.world.has_first_releases_agents = False
    name = await sim.running(alias="mine", options={"environment": {"KEY": "hush"}})
    for share in ({"user": "vera"}, {"group": "research", "access": "use"}):
        await sim.call("PUT", f"/api/v2/clusters/{name}/shares", share)
    return name


@pytest.mark.parametrize("role", ROLES)
async def test_a_role_can_do_what_the_table_says_and_changes_nothing_otherwise(sim, name, role):
    token = (await sim.call("POST", "/api/v2/tokens", {})).json["id"]
    ticket, _ = await make_ticket(sim, name)
    await sim.submit("sum", cluster=name)
    await (await sim.driver("sum")).finish(result=b"3")
    await sim.job_ends("sum")
    await sim.submit("map", map={"items": [1]}, outputs=["out"])
    driver = await sim.driver("map")
    await driver.exchange(1)
    await driver.keep({"out": b"1"}, item=0)
    await driver.exchange(1, failed=[0])
    await driver.finish()
    await sim.job_ends("map")
    await sim.call("PUT", "/api/v2/secrets/KEY", data=b"hush")
    await sim.call("POST", "/api/v2/schedules", YEARLY)
    builder = await Builder.of(sim, failing := await sim.create(software={"pip": ["absent"]}))
    await builder.call("PUT", "/ending", {})
    await sim.reaches(failing, "failed")
    headers = basic(ROLES[role]) if ROLES[role] else {}
    for request, body, allowed in TABLE:
        method, path = request.format(
            name=name,
            token=token,
            ticket=ticket,
            backend="simulated",
            stream="s",
            job="map" if re.search("/(output|items|retry)", request) else "sum",
            index=0,
            secret="KEY",
            schedule="yearly",
            number=0,
            sha256=EMPTY,
            build=builder.name,
            member=f"{name}-scheduler",
            **dict.fromkeys(["project", "subdir", "file", "listener", "callee", "call"], "a"),
        ).split()
        trail = await sim.registry.audit.page(AuditFilter(), None, 1)
        status = await status_of(sim, method, sim.url + path, body, headers)
        if role in allowed:
            assert status < 300, request
            continue
        is_unknown = role == "nobody" or not allowed
        is_hidden = token in path or (ticket in path and role in VIEW)
        assert status == (401 if is_unknown else 404 if is_hidden else 403), request
        assert await sim.registry.audit.page(AuditFilter(), None, 1) == trail, request


async def status_of(sim, method, url, body, headers):
    if "/streams/" not in url:
        async with sim.session.request(method, url, json=body, headers=headers) as reply:
            return reply.status
    try:
        await (await sim.session.ws_connect(url, headers=headers)).close()
    except aiohttp.WSServerHandshakeError as refusal:
        return refusal.status
    return 101


@pytest.mark.parametrize(
    ("role", "sees"),
    [
        ("viewer", set()),
        ("user", {"hush", "PRIVATE KEY"}),
        ("admin", {"hush"}),
        ("owner", {"hush", "PRIVATE KEY"}),
    ],
)
async def test_reports_hold_only_what_a_role_may_know(sim, name, role, sees):
    paths = [f"/api/v{version}/clusters/{name}" for version in (1, 2)]
    text = "".join([(await sim.call("GET", p, user=ROLES[role])).body.decode() for p in paths])
    assert {word for word in ("hush", "PRIVATE KEY") if word in text} == sees


@pytest.mark.parametrize("role", sorted(LOGGED_IN - OWNER))
async def test_aliases_and_plain_lists_are_ones_own(sim, name, role):
    assert (await sim.call("GET", "/api/v2/clusters/mine", user=ROLES[role])).status == 404
    assert await sim.client(ROLES[role]).list_clusters() == []
    shared = await sim.client(ROLES[role]).list_clusters(scope="shared")
    assert [report.name for report in shared] == [name] * (role in ("viewer", "user"))
