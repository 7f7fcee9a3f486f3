"""Usage and the audit trail."""

import csv
import io
import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

import pytest

from gateway_server._registry import AuditEntry
from tests.rigs.simulation import ADMIN

HOUR = 3600
MIDNIGHT = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)


def day(ago):
    return f"{MIDNIGHT - timedelta(ago):%Y-%m-%d}"


async def usage(sim, query, user=ADMIN):
    return (await sim.call("GET", f"/api/v2/usage?{query}", user=user)).json["items"]


async def began(sim, name, moment):
    def edit(draft):
        for member in draft.members.values():
            draft.members.put(replace(member, launched_at=moment))

    await sim.registry.clusters.update(name, edit)


async def test_hours_are_split_by_day_and_outlive_the_cluster(simulation):
    simulation.config.ClusterConfig.worker_gpus = 1
    sim = await simulation.start()
    name = await sim.running(user="rita", workers=2, options={"worker_cores": 0.5})
    await began(sim, name, MIDNIGHT.timestamp() - 30 * HOUR)
    past = f"by=day,User&since={day(2)}&until={day(1)}"
    expected = [
        {"day": day(2), "user": "rita", "core_hours": 12, "memory_gib_hours": 36, "gpu_hours": 12},
        {"day": day(1), "user": "rita", "core_hours": 48, "memory_gib_hours": 144, "gpu_hours": 48},
    ]
    assert await usage(sim, past) == expected

    before = time.time()
    await sim.client("rita").stop_cluster(name)
    await sim.reaches(name, "stopped")
    await sim.registry.clusters.forget_ended(before=time.time() + 1)
    await sim.restart()
    assert (await sim.call("GET", f"/api/v2/clusters/{name}", user="rita")).status == 404
    assert await usage(sim, past) == await usage(sim, past, "rita") == expected
    assert await usage(sim, past, "bob") == []
    [total] = await usage(sim, "by=group,backend")
    least, most = (2 * (30 + (t - MIDNIGHT.timestamp()) / HOUR) for t in (before, time.time()))
    assert least - 1e-6 <= total["core_hours"] <= most + 1e-6
    assert (total["group"], total["backend"]) == ("research", "simulated")


async def test_every_worker_counts_also_when_more_end_together_than_are_kept(sim):
    name = await sim.running(workers=60)
    await began(sim, name, MIDNIGHT.timestamp() - HOUR)
    await sim.client().stop_cluster(name)
    await sim.reaches(name, "stopped")
    assert (await usage(sim, f"by=&until={day(1)}"))[0]["core_hours"] == 61


async def test_a_name_stays_text_in_a_spreadsheet(sim):
    await sim.running(user='=cmd("a,b")')
    reply = await sim.call("GET", "/api/v2/usage?format=csv", user=ADMIN)
    heading, row = csv.reader(io.StringIO(reply.body.decode()))
    assert heading == ["user", "core_hours", "memory_gib_hours", "gpu_hours"]
    assert row[0] == """'=cmd("a,b")""" and float(row[1]) >= 0


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("usage?by=team", "by takes any of"),
        ("usage?since=yesterday", "since takes a date such as"),
        ("usage?since=2030-01-02&until=2030-01-01", "must not be after"),
        ("usage?user=%00", "user takes a name"),
        ("audit?cluster=%00", "cluster takes a name"),
        ("clusters?owner=%00", "owner takes"),
    ],
)
async def test_a_bad_query_is_explained(sim, query, message):
    assert message in (await sim.call("GET", f"/api/v2/{query}", user=ADMIN)).error


async def test_every_change_is_in_the_trail_with_who_made_it(sim):
    name = await sim.running()
    token = (await sim.call("POST", "/api/v2/tokens", {})).json["id"]
    cluster = f"/api/v2/clusters/{name}"
    changes = [
        ("alice", "PUT", f"{cluster}/shares", {"user": "bob", "access": "use"}, "shared"),
        ("bob", "GET", f"{cluster}/credentials", None, "credentials"),
        ("bob", "POST", f"/api/v1/clusters/{name}/scale", {"count": 1}, "scaled"),
        ("alice", "POST", f"{cluster}/adapt", {}, "adapting"),
        ("alice", "PUT", f"{cluster}/lease", None, "lease"),
        ("alice", "DELETE", f"{cluster}/lease", None, "lease"),
        ("alice", "POST", f"{cluster}/dashboard-link", None, "link_reset"),
        ("alice", "DELETE", f"{cluster}/shares?user=bob", None, "unshared"),
        ("alice", "POST", "/api/v2/session", None, "logged_in"),
        (ADMIN, "DELETE", f"/api/v2/tokens/{token}", None, "token_revoked"),
        (ADMIN, "PUT", "/api/v2/backends/simulated/drain", {}, "drain"),
        (ADMIN, "DELETE", "/api/v2/backends/simulated/drain", None, "undrain"),
        (ADMIN, "DELETE", cluster, None, "stopped_by_admin"),
    ]
    expected = []
    for user, method, path, body, action in changes:
        reply = await sim.call(method, path, body, user=user)
        expected.append((user, action, reply.headers["X-Request-Id"]))
    await sim.reaches(name, "stopped")
    await sim.registry.clusters.forget_ended(before=time.time() + 1)

    async def trail(user):
        entries, cursor = [], ""
        while cursor is not None:
            page = (await sim.call("GET", f"/api/v2/audit?limit=4{cursor}", user=user)).json
            entries += [(e["actor"], e["action"], e["request_id"]) for e in page["items"]]
            cursor = page["next"] and f"&cursor={page['next']}"
        return entries[::-1]

    everything = await trail(ADMIN)
    assert [action for _, action, _ in everything[:2]] == ["created", "token_created"]
    assert everything[2:] == expected
    assert await trail("alice") == [entry for entry in everything if "drain" not in entry[1]]
    assert await trail("bob") == expected[1:3]


async def test_what_the_gateway_stops_by_itself_has_no_actor(simulation):
    simulation.config.ClusterConfig.max_lifetime = 0.01
    sim = await simulation.start()
    await sim.reaches(await sim.create(), "stopped")
    latest = (await sim.call("GET", "/api/v2/audit")).json["items"][0]
    assert (latest["actor"], latest["action"], latest["request_id"]) == (None, "max_lifetime", None)


async def audited(sim, query, user=ADMIN):
    return (await sim.call("GET", f"/api/v2/audit?{query}", user=user)).json["items"]


async def test_an_entry_keeps_its_clusters_alias_and_says_if_the_cluster_is_gone(sim):
    gone, kept = await sim.running(alias="été"), await sim.running(user="bob", alias="été")
    await sim.create(alias="other")
    await sim.client(ADMIN).stop_cluster(gone)
    await sim.reaches(gone, "stopped")
    await sim.registry.clusters.forget_ended(before=time.time() + 1)
    found = await audited(sim, f"cluster={quote(' ÉTÉ ')}")
    assert [(e["owner"], e["cluster"], e["alias"], e["cluster_exists"]) for e in found] == [
        ("alice", gone, "été", False),
        ("bob", kept, "été", True),
        ("alice", gone, "été", False),
    ]
    assert await audited(sim, f"cluster={gone}") == found[::2]
    assert await audited(sim, f"cluster={quote('été')}", "bob") == [found[1]]


async def test_the_trail_is_filtered_by_time_and_by_a_part_of_a_name(simulation):
    # The gateway clears out old entries as it starts, and the dates here are fixed.
    simulation.config.DaskGateway.audit_max_age = "99999 days"
    sim = await simulation.start()
    for number, (actor, owner) in enumerate([("José", None), (None, "josé"), ("bob", "bob")]):
        moment = datetime(2026, 3, 1 + number, tzinfo=UTC).timestamp()
        await sim.registry.audit.add(AuditEntry(actor, "noted", f"{number}", owner, time=moment))
    for query, user, expected in [
        ("since=2026-03-02", ADMIN, "21"),
        ("before=2026-03-02", ADMIN, "0"),
        (f"since={quote('2026-03-01T00:30+01:00')}&before=2026-03-02T00:01", ADMIN, "10"),
        ("since=0001-01-01&before=9999-12-31", ADMIN, "210"),
        (f"user_contains={quote(' OSÉ ')}", ADMIN, "10"),
        ("user_contains=%25", ADMIN, ""),
        ("user_contains=%00", ADMIN, ""),
        ("user_contains=o", "bob", "2"),
    ]:
        assert "".join(e["message"] for e in await audited(sim, query, user)) == expected, query
