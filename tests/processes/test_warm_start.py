"""A member that is forked from a warm process must be what a cold one would be."""

import os
import re
import signal
from pathlib import Path

import psutil
import pytest

from tests.rigs.gateway_process import GatewayProcess
from tests.rigs.portraits import portraits_of
from tests.rigs.trees import paths_below
from tests.rigs.waiting import until

CONFIG = """
    from gateway_server.options import Mapping, Options, String
    c.Backend.cluster_options = Options(
        Mapping("environment"), String("worker_cmd", "dask worker")
    )
    c.DaskGateway.backends = {
        "warm": {"backend_class": "local"},
        "cold": {"backend_class": "local", "warm_start": False},
    }
"""


def portraits(gateway, **options):
    with gateway.new_cluster(n_workers=1, **options) as cluster:
        return portraits_of(cluster)


def warmth(gateway, **options):
    return [one["is_warm"] for one in portraits(gateway, **options)]


def fork_servers(server):
    return psutil.Process(server.process.pid).children()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    directory = tmp_path_factory.mktemp("warm")
    server = GatewayProcess(directory, CONFIG)
    for name in ("packages", "home/.config/dask"):
        (directory / name).mkdir(parents=True)
    server.environment |= {
        "HOME": str(directory / "home"),
        "PYTHONPATH": str(directory / "packages"),
    }
    yield server.start()
    server.close()


def test_a_warm_member_is_the_same_as_a_cold_one_but_for_its_random_state(site):
    environment = {"GREETING": "a b'; $(x) é"}
    warm, again, cold = (
        portraits(site.client(), backend=backend, environment=environment)
        for backend in ("warm", "warm", "cold")
    )
    assert [one["is_warm"] for one in warm + cold] == [True, True, False, False]
    for ours, theirs in zip(warm, cold, strict=True):
        for key, text in ours["same"].items():
            assert text.split(", ") == theirs["same"][key].split(", "), key
    for first, second in zip(warm, again, strict=True):
        assert not set(first["random"]) & set(second["random"])


@pytest.mark.parametrize(
    "variable",
    [
        {"PYTHONPATH": "/opt/more"},
        {"OMP_NUM_THREADS": "3"},
        {"DASK_DISTRIBUTED__COMM__OFFLOAD": "1 MiB"},
    ],
    ids=lambda variable: next(iter(variable)),
)
def test_a_variable_that_is_read_at_start_means_a_cold_start(site, variable):
    found = portraits(site.client(), environment=variable)
    assert [one["is_warm"] for one in found] == [False, False]
    assert all(next(iter(variable.values())) in one["same"]["environment"] for one in found)


def test_another_command_starts_cold(site):
    assert warmth(site.client(), worker_cmd="env dask worker") == [True, False]


def test_changed_packages_start_cold_once(site):
    assert warmth(site.client()) == [True, True]
    (site.directory / "packages/new.py").touch()
    assert warmth(site.client()) == [False, False]
    assert warmth(site.client()) == [True, True]


def test_changed_dask_settings_take_effect_also_for_the_nannys_worker(site):
    settings = site.directory / "home/.config/dask/site.yaml"
    settings.write_text("distributed: {nanny: {pre-spawn-environ: {OMP_NUM_THREADS: 2}}}")
    try:
        for scheduler_is_warm in (False, True):
            scheduler, worker = portraits(site.client())
            assert (scheduler["is_warm"], worker["is_warm"]) == (scheduler_is_warm, False)
            assert "('OMP-NUM-THREADS', '2')" in worker["same"]["environment"]
    finally:
        settings.unlink()
        warmth(site.client())


def test_a_killed_fork_server_costs_one_cold_start(site):
    for process in fork_servers(site):
        process.kill()
    assert warmth(site.client()) == [False, False]
    assert warmth(site.client()) == [True, True]


def test_a_nanny_replaces_its_warm_worker_and_logs_arrive(site):
    with site.client().new_cluster(n_workers=1) as cluster, cluster.get_client() as client:
        first = client.submit(os.getpid, pure=False).result()
        client.submit(print, "from a fork").result()
        os.kill(first, signal.SIGKILL)
        assert client.submit(os.getpid, pure=False).result() != first
        logs = cluster.get_logs()
    assert "from a fork" in logs["worker-1"] and "killed by signal 9" in logs["worker-1"]
    assert "Scheduler at" in logs["scheduler"]


def test_a_warm_member_whose_keeper_is_killed_does_not_linger(site):
    with site.client().new_cluster() as cluster, cluster.get_client() as client:
        scheduler = psutil.Process(client.run_on_scheduler(os.getpid))
        scheduler.parent().kill()
        until(lambda: not scheduler.is_running() or scheduler.status() == psutil.STATUS_ZOMBIE)


def test_fork_servers_hold_no_secret_and_end_with_their_gateway(launch):
    server = launch("c.Backend.builtin_options = True")
    with server.client().new_cluster(n_workers=1, environment={"KEY": "hush-hush"}) as cluster:
        cluster.wait_for_workers(1)
        key = server.client().get_cluster(cluster.name).tls_key
        [token] = {file.read_bytes() for file in paths_below(server.directory, "agent.json")}
        registry_key = (server.directory / "state/encryption-key").read_bytes().strip()
        secrets = [registry_key, b"hush-hush", key.split("\n")[1].encode(), token]
        servers = fork_servers(server)
        assert len(servers) == 2
        for process in servers:
            memory = _heap(process.pid)
            assert cluster.name.encode() in memory
            assert not [secret for secret in secrets if secret in memory]
    server.end(signal.SIGKILL)
    until(lambda: all(not p.is_running() or p.status() == psutil.STATUS_ZOMBIE for p in servers))


def _heap(pid):
    maps = re.findall(r"^(\w+)-(\w+) rw", Path(f"/proc/{pid}/maps").read_text(), re.MULTILINE)
    with Path(f"/proc/{pid}/mem").open("rb") as memory:
        spans = [(int(start, 16), int(end, 16)) for start, end in maps]
        return b"".join(os.pread(memory.fileno(), end - start, start) for start, end in spans)


def test_an_early_worker_with_a_head_start_is_the_same_as_one_that_dask_spawns(site):
    gateway = site.client()
    with gateway.new_cluster(
        backend="cold", worker_cmd="sh -c 'exec dask worker \"$@\"' -"
    ) as late:
        late.scale(1)
        plain = portraits_of(late)[1]
    forked = portraits(gateway, backend="cold", worker_cmd="env dask worker")[1]
    assert (plain["is_forked"], forked["is_forked"]) == (False, True)
    plain["same"]["environment"] = re.sub(r"\('PWD', '.*?'\), ", "", plain["same"]["environment"])
    assert forked["same"] == plain["same"]


def test_a_head_start_leaves_the_nanny_its_own_settings(site):
    environment = {"DASK_DISTRIBUTED__NANNY__PRE_SPAWN_ENVIRON": "{'OMP_NUM_THREADS': 3}"}
    worker = portraits(site.client(), backend="cold", environment=environment)[1]
    assert not worker["is_forked"]
    assert "('OMP-NUM-THREADS', '3')" in worker["same"]["environment"]


def test_a_worker_that_cannot_reach_the_gateway_is_replaced_by_one_that_need_not(site, tmp_path):
    """Its command points the worker's ticket at a closed port, as a firewall would."""
    (wrapper := tmp_path / "firewalled").write_text(
        f'#!/bin/sh\nsed -i s/:{site.port}/:1/ "$CLUSTER_GATEWAY_FILES/ticket.json"\nexec "$@"\n'
    )
    wrapper.chmod(0o755)
    options = {"backend": "cold", "worker_cmd": f"{wrapper} dask worker"}
    with site.client().new_cluster(n_workers=1, **options) as cluster:
        until(lambda: "Worker-2 joined" in cluster.get_logs()["cluster"], 60)
        logs = cluster.get_logs()
        assert "turn parallel_start off" in logs["cluster"]
        assert "Traceback" not in logs["worker-1"]


@pytest.mark.parametrize(("module", "is_warm"), [("mine", True), ("lz4", False)])
def test_code_keeps_a_start_warm_unless_dask_has_looked_for_it(site, tmp_path, module, is_warm):
    (file := tmp_path / f"{module}.py").write_text("raise ImportError" if module == "lz4" else "")
    warm = portraits(site.client(), py_files=[file])
    assert [one["is_warm"] for one in warm] == [is_warm] * 2
    if is_warm:
        cold = portraits(site.client(), backend="cold", py_files=[file])
        assert [one["same"] for one in warm] == [one["same"] for one in cold]


def test_a_head_start_survives_a_wrapper_that_passes_on_only_dasks_variables(site, tmp_path):
    (wrapper := tmp_path / "container").write_text(
        '#!/bin/sh\nunset $(env | cut -d= -f1 | grep ^CLUSTER_GATEWAY)\n"$@"\necho "status $?"\n'
    )
    wrapper.chmod(0o755)
    options = {"backend": "cold", "worker_cmd": f"{wrapper} dask worker"}
    with site.client().new_cluster(n_workers=1, **options) as cluster:
        cluster.wait_for_workers(1)
        cluster.get_client().retire_workers(list(cluster.get_client().nthreads()))
        until(lambda: "status" in cluster.get_logs()["worker-1"])
        log = cluster.get_logs()["worker-1"]
        assert "status 0" in log
        # Any Dask worker may log that one, as it closes a queue that its own thread still reads.
        assert log.count("Traceback") == log.count("in watch_stop_q")
