"""Groups of workers on other backends than their scheduler."""

import dataclasses
import pickle

import pytest

from gateway_client import GroupBackend, WorkerGroup
from gateway_client._clusters.tracker import ClusterTracker
from gateway_server.options import Integer, Options
from tests.rigs.simulated_backend import SimulatedBackend
from tests.rigs.simulation import PASSWORD
from tests.rigs.waiting import eventually

BURST = {"burst": {"backend": ("onprem", "cloud"), "n_workers": 3}}


@pytest.fixture
async def sim(simulation, monkeypatch):
    async def no_dask_behind_the_port(self):
        pass

    monkeypatch.setattr(ClusterTracker, "_refresh_scheduler_info", no_dask_behind_the_port)
    gateway, kind = simulation.config.DaskGateway, {"backend_class": SimulatedBackend}
    del gateway["backend_class"]
    gateway.backends = {
        "onprem": kind | {"cluster_max_workers": 2},
        "cloud": kind | {"cluster_options": Options(Integer("worker_threads", 1))},
    }
    return await simulation.start()


async def test_reports_say_where_workers_run(sim):
    async with sim.client().new_cluster(worker_groups=BURST) as cluster:
        await cluster.wait_for_workers(3)
        (group,) = cluster.report.groups
        assert group.backends == [
            GroupBackend(backend="onprem", target=2, running=2),
            GroupBackend(backend="cloud", target=1, running=1),
        ]
        members = [(member.group, member.backend) for member in await cluster.members()]
        assert members == [(None, "onprem"), *[("burst", "onprem")] * 2, ("burst", "cloud")]
        assert "onprem (2 of 2), then cloud (1 of 1)" in cluster._repr_html_()

    # A group pickles as the first release's did, with the backends added as plain values.
    assert b"GroupBackend" not in pickle.dumps(group)
    assert pickle.loads(pickle.dumps(group)) == group
    (older := object.__new__(WorkerGroup)).__setstate__(group.__getstate__()[:-2])
    assert older == dataclasses.replace(group, backends=[])


async def test_a_jobs_cluster_overflows(sim):
    gateway = sim.client()
    await gateway.submit_job(print, worker_groups=BURST)
    await eventually(lambda: sim.registry.clusters.live())
    (report,) = await gateway.list_clusters()
    assert [part.target for part in report.groups[0].backends] == [2, 1]


async def test_the_command_takes_and_shows_backends(sim, command):
    login = {
        "DASK_GATEWAY__ADDRESS": sim.url,
        "DASK_GATEWAY__AUTH__KWARGS__PASSWORD": PASSWORD,
    }
    groups = "-g", "burst 3 backend=OnPrem, cloud", "-g", "far backend=cloud worker_threads=2"
    await command("create", "etl", "--backend", "onprem", *groups, **login)
    shown, _ = await command("show", "etl", **login)
    assert "GiB; on onprem (2 of 2), then cloud (1 of 1)\n" in shown
    assert "GiB; on cloud\n" in shown
    assert shown.splitlines()[-1].split()[:3] == ["worker-3", "running", "cloud"]
