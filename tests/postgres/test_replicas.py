"""Two gateways on one database: in this process on the simulated backend, and as processes."""

import asyncio
import os
import signal
import socket

import aiohttp
import pytest

from gateway_server._errors import StartupError, Unavailable
from gateway_server._registry import Sealer, registry, replicas
from gateway_server._registry.database.postgresql import Postgresql
from tests.rigs.replicas import Replicas
from tests.rigs.revocation import check_that_a_revocation_ends_open_requests
from tests.rigs.simulation import ADMIN, bearer
from tests.rigs.waiting import eventually, until


async def test_a_follower_serves_the_api_the_proxy_and_agents(both):
    leader, follower = both
    name = await follower.running(workers=1)
    scheduler = follower.world.scheduler(name)
    await eventually(lambda: len(scheduler.orders["urls"]) == 2)
    scheduler.only_url = follower.url
    scheduler.is_silent = True
    await eventually(lambda: leader.registry.clusters.get_live(name).agent_link is None)
    scheduler.is_silent = False
    await follower.call("POST", f"/api/v2/clusters/{name}/scale", {"count": 3})
    await leader.has_workers(name, 3)
    assert leader.registry.clusters.get_live(name).agent_link.startswith(
        follower.registry.replicas.own_name
    )
    assert follower.registry.replicas.term is None and set(follower.world.starts.values()) == {1}
    route = (await follower.report(name))["dashboard_route"]
    assert (await follower.call("GET", route)).status == 200
    assert b"starts" in (await follower.call("GET", f"/api/v2/clusters/{name}/logs")).body


async def test_one_request_reloads_all_replicas_and_those_that_disagree_are_reported(both):
    leader, follower = both
    await eventually(lambda: len(leader.registry.replicas.alive) == 2)
    for replica in both:
        replica.config.Costs.prices = {"simulated": {"core": 2}}
        replica.config.Quotas.user = {"clusters": 1}
    report = await follower.client(ADMIN).reload_config()
    assert [one["changed"] for one in report["replicas"]] == [
        ["c.Costs.prices", "c.Quotas.user"]
    ] * 2
    assert report["differences"] == []
    assert await leader.client().get_price() == 2
    await leader.running()
    assert (await leader.call("POST", "/api/v2/clusters", {})).status == 409

    follower.config.Quotas.user, leader.config.Quotas.user = {"clusters": 2}, {"clusters": "hush"}
    report = await follower.client(ADMIN).reload_config()
    assert report["differences"] == ["c.Quotas.user"]
    [problem] = filter(None, (one["problem"] for one in report["replicas"]))
    assert "not 'hush'" in problem
    assert "hush" not in str(follower.registry.replicas.alive)


async def test_a_follower_keeps_up_with_a_large_cluster_whose_old_workers_are_dropped(both):
    leader, follower = both
    name = await leader.running(workers=80)
    await follower.call("POST", f"/api/v2/clusters/{name}/scale", {"count": 5})
    await leader.has_workers(name, 5)
    await eventually(
        lambda: follower.registry.clusters.get_live(name) == leader.registry.clusters.get_live(name)
    )
    assert len(follower.registry.clusters.get_live(name).members) == 1 + 5 + 50


async def test_what_one_acknowledges_the_other_shows_at_once(both):
    name = await both[0].running()
    for count in range(30):
        writer, reader = both if count % 2 else reversed(both)
        await writer.call("POST", f"/api/v2/clusters/{name}/adapt", {"maximum": count})
        assert (await reader.report(name))["groups"][0]["adaptive"]["maximum"] == count


async def test_simultaneous_edits_all_count_and_an_alias_makes_one_cluster(both):
    def count(cluster):
        cluster.workers_named += 1

    create = "POST", "/api/v2/clusters", {"alias": "x"}
    replies = await asyncio.gather(*(replica.call(*create) for replica in both * 10))
    [name] = {reply.json["name"] for reply in replies}
    await asyncio.gather(*(replica.registry.clusters.update(name, count) for replica in both * 50))
    await both[0].registry.refresh()
    assert both[0].registry.clusters.get_live(name).workers_named == 100


@pytest.mark.parametrize("without", ["polling", "notifications"])
async def test_a_change_reaches_the_leader_either_way(pair, monkeypatch, without):
    if without == "polling":
        monkeypatch.setattr(registry, "HEARTBEAT_PERIOD", 3600)
        monkeypatch.setattr(replicas, "HEARTBEAT_TIMEOUT", 3600)
    else:
        monkeypatch.setattr(Postgresql, "announce", lambda *_: 0)
    leader, follower = [await replica.start() for replica in pair]
    name = await follower.create()
    await eventually(lambda: leader.registry.clusters.get_live(name))


async def test_a_former_leader_can_change_nothing(both):
    leader, follower = both
    name, term = await leader.running(), leader.registry.replicas.term
    while follower.registry.replicas.term is None:  # The leader's own beat may come in between.
        await leader.registry.replicas.leave()
        await follower.registry.replicas.heartbeat()
    with pytest.raises(Unavailable, match="taken the lead"):
        await leader.registry.clusters.update(
            name, lambda draft: draft.members.remove(f"{name}-scheduler"), term
        )
    await eventually(lambda: leader.registry.replicas.term is None)
    await leader.call("POST", f"/api/v2/clusters/{name}/scale", {"count": 2})
    await leader.has_workers(name, 2)


async def test_a_backend_that_only_one_has_waits_for_that_one_to_lead(pair):
    old, new = pair
    backend = new.config.DaskGateway.pop("backend_class")
    new.config.DaskGateway.backends = {"simulated": backend, "added": backend}
    for replica in pair:
        await replica.start()
    name = await new.create(options={"backend": "added"})
    await eventually(lambda: (seen := old.registry.clusters.get_live(name)) and seen.primary)
    await old.stop()
    await new.reaches(name, "running")


async def test_a_local_backend_on_two_hosts_is_refused(pair, monkeypatch):
    for replica in pair:
        replica.config.DaskGateway.backend_class = "local"
        del replica.config["SimulatedBackend"]
    await pair[0].start()
    monkeypatch.setattr(socket, "gethostname", lambda: "elsewhere")
    with pytest.raises(StartupError, match=r"'local' cannot be spread.*the host elsewhere"):
        await pair[1].start()


async def test_keys_rotate_one_replica_at_a_time(pair):
    old, new, names = Sealer.new_key(), Sealer.new_key(), []
    for keys in ([old], [old, new], [new, old], [new]):
        for replica in pair:
            replica.config.DaskGateway.db_encrypt_keys = keys
            await replica.restart()
            names += [await one.create() for one in pair if one.is_started]
    for replica in pair:
        assert [(await replica.report(name))["name"] for name in names] == names


async def test_a_key_that_the_other_replica_lacks_is_refused(pair):
    old, new = Sealer.new_key(), Sealer.new_key()
    pair[0].config.DaskGateway.db_encrypt_keys = [old]
    pair[1].config.DaskGateway.db_encrypt_keys = [new, old]
    name = await (await pair[0].start()).running()
    with pytest.raises(StartupError, match="could not read each other's secrets"):
        await pair[1].start()
    await pair[0].restart()
    assert (await pair[0].report(name))["status"] == "running"


def test_real_processes_are_killed_paused_and_stopped_under_one_computation(postgres, tmp_path):
    with Replicas(tmp_path, postgres) as replicas:
        cluster = replicas.client().new_cluster(n_workers=1)
        client = cluster.get_client()
        pid = client.submit(os.getpid)
        first = pid.result()

        def grows_to(count):
            cluster.scale(count)
            cluster.wait_for_workers(count, timeout=60)
            assert client.submit(lambda pid, _: pid, pid, count).result(60) == first

        (killed := replicas.leader()).end(signal.SIGKILL)
        grows_to(2)

        paused = replicas.leader()
        killed.start()
        paused.process.send_signal(signal.SIGSTOP)
        try:
            killed.client().scale_cluster(cluster.name, 1)
            until(lambda: killed.client().get_cluster(cluster.name).groups[0].running == 1, 90)
        finally:
            paused.process.send_signal(signal.SIGCONT)
        until(lambda: "no longer leads" in paused.log)
        first = pid.result(60)

        assert killed.end(signal.SIGINT) == 0  # Ctrl-C stops no cluster while another runs.
        grows_to(2)
        assert [e.code for e in cluster.events() if e.level != "info"] == []
        cluster.close()


async def test_quotas_hold_across_replicas(pair):
    for replica in pair:
        replica.config.Quotas.user = {"clusters": 3, "workers": 7}
        await replica.start()
    creates = (replica.call("POST", "/api/v2/clusters", {"workers": 3}) for replica in pair * 10)
    made = [reply.json for reply in await asyncio.gather(*creates) if reply.status == 201]
    assert sorted(report["groups"][0]["target"] for report in made) == [1, 3, 3]


async def test_what_one_revokes_or_drains_holds_on_the_other_at_once(both):
    one, other = both
    name = await one.running()
    made = (await one.call("POST", "/api/v2/tokens", {}, user="bob")).json
    await one.client().share_cluster(name, "bob")
    as_bob = {"headers": bearer(made["token"])}
    link = (await other.call("GET", f"/api/v2/clusters/{name}", **as_bob)).json["dashboard_route"]
    dashboard = await other.session.ws_connect(other.url + link)

    await one.client().unshare_cluster(name, "bob")
    assert (await other.call("GET", f"/api/v2/clusters/{name}", **as_bob)).status == 403
    assert (await dashboard.receive(20)).type is aiohttp.WSMsgType.CLOSE
    await one.call("DELETE", f"/api/v2/tokens/{made['id']}", user="bob")
    assert (await other.call("GET", "/api/v2/user", **as_bob)).status == 401
    await one.call("PUT", "/api/v2/backends/simulated/drain", {}, user=ADMIN)
    assert "drained" in (await other.call("POST", "/api/v2/clusters", {})).error


async def test_a_revocation_ends_what_is_open_on_the_other_replica(both):
    await check_that_a_revocation_ends_open_requests(*both)
