"""What real workers and drivers use, and a real cluster that gives borrowed workers back."""

import signal
import subprocess

from tests.rigs.gateway_process import BIN
from tests.rigs.waiting import until

MIB = 2**20
SPIN = "import time\nend = time.process_time() + 4\nwhile time.process_time() < end: pass"


def total(history, name):
    pairs = zip(history.series["seconds"], history.series[name], strict=True)
    return sum(seconds * value for seconds, value in pairs)


def shown(server, *words):
    command = [BIN / "gateway", *words]
    return subprocess.check_output(command, env=server.client_environment(), text=True)


def test_workers_are_measured_also_while_the_gateway_is_away(launch):
    server = launch("c.ClusterConfig.worker_memory = '600 MiB'")
    gateway = server.client()
    with gateway.new_cluster(n_workers=1) as cluster:
        client = cluster.get_client()
        kept = client.map(lambda n: bytes([n]) * (40 * MIB), range(10))
        until(lambda: (use := gateway.get_use(cluster.name).workers) and total(use, "spilled"))
        burning = client.submit(lambda: exec(SPIN))
        until(lambda: client.processing().popitem()[1])
        server.end(signal.SIGTERM)
        server.start()
        burning.result(120)
        until(lambda: sum(gateway.get_use(cluster.name).workers.series["finished"]) == 11)
        del kept
    use = gateway.get_use(cluster.name)
    assert total(use.workers, "cpu") > 2.5
    assert max(use.workers.series["cores"]) == max(use.workers.series["running"]) == 1
    assert 200 * MIB < max(use.workers.series["memory"]) < 600 * MIB
    text = shown(server, "show", cluster.name)
    assert "of 600 MiB" in text and "Finished   11 tasks" in text


def test_a_driver_is_measured_with_its_programs(server, gateway):
    script = f"kept = b'x' * {300 * MIB}\n{SPIN}"
    job = gateway.submit_job(
        ["sh", "-c", '"$0" -c "$1"; true', BIN / "python", script], cluster=False
    )
    assert job.wait().status == "done"
    driver = job.get_use().driver
    assert 3.5 < total(driver, "cpu") < 6
    assert 300 * MIB < max(driver.series["memory"]) < 450 * MIB
    assert "Used by the driver" in shown(server, "job", "show", job.id)


def test_borrowed_workers_hand_their_results_over(launch):
    server = launch("""
        c.SimpleAuthenticator.groups = {"ml": ["mia"], "geo": ["gus"]}
        c.Quotas.group_pools = {"ml": {"workers": 1}, "geo": {"workers": 1}}
        c.Quotas.update(borrowing=[["ml", "geo"]], recall_notice=1)
    """)
    with server.client("mia").new_cluster(n_workers=2) as borrower:
        borrower.wait_for_workers(2)
        client = borrower.get_client()
        # Scattered data cannot be computed again.
        values = [client.scatter(n, workers=[one]) for n, one in enumerate(client.nthreads())]
        with server.client("gus").new_cluster(n_workers=1):
            until(lambda: len(client.nthreads()) == 1)
            assert client.gather(values) == [0, 1]
        assert "recall" in [event.code for event in server.client("mia").events(borrower.name)]
