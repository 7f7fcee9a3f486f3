"""What Dask's agent takes away, keeps and asks for, in a real scheduler."""

import asyncio
import os
import threading
import time
from collections import Counter

import dask
import dask.array as da
import distributed.scheduler
import numpy as np
import pytest
from distributed import SchedulerPlugin, fire_and_forget, secede, wait, worker_client
from distributed.core import Status

from gateway_agent.dask import client_calls, handover, pins, retirement
from gateway_agent.dask.client_calls import WAIT_TOPIC
from tests.rigs.dask_agent import AgentRig
from tests.rigs.waiting import eventually

GPU = {"GPU": 1}


@pytest.fixture
async def rig():
    async with AgentRig() as rig:
        yield rig


class Gate:
    """Tasks wait at it. They run in this process, so a copy of it finds the original."""

    originals = {}

    def __init__(self):
        self.is_open, self.runs = threading.Event(), Counter()
        self.originals[id(self)] = self

    def __reduce__(self):
        return _original_gate, (id(self),)

    def task(self, value=None, seceding=False):
        self.runs[repr(value)] += 1
        if seceding:
            secede()
        assert self.is_open.wait(60)
        return value


def _original_gate(key):
    return Gate.originals[key]


@pytest.fixture
def gate():
    gate = Gate()
    yield gate
    gate.is_open.set()


def on(worker):
    return {"workers": [worker.address], "allow_other_workers": True, "pure": False}


class Tally:
    count = 0

    def add(self):
        self.count += 1
        return self.count


# Each of these ties `worker` down, yields, and then checks that nothing was lost.


async def a_running_task(rig, gate, worker, seceding=False):
    future = rig.client.submit(gate.task, 1, seceding, **on(worker))
    await eventually(lambda: gate.runs)
    yield
    gate.is_open.set()
    assert await future == 1 and gate.runs == {"1": 1}


def a_seceded_task(rig, gate, worker):
    return a_running_task(rig, gate, worker, seceding=True)


async def an_actor(rig, gate, worker):
    future = rig.client.submit(Tally, actor=True, **on(worker))
    actor = await future
    await actor.add()
    yield
    assert await actor.add() == 2
    await rig.client.cancel(future)


async def a_task_that_names_its_worker(rig, gate, worker):
    never = rig.client.submit(abs, -1, resources={"nobody's": 1})
    future = rig.client.submit(abs, never, workers=[worker.name])
    await eventually(lambda: future.key in rig.scheduler.tasks)
    yield
    await rig.client.cancel([future, never])


async def a_function_run_outside_of_tasks(rig, gate, worker):
    async def function():
        return await asyncio.to_thread(gate.task, 1)

    call = asyncio.ensure_future(rig.client.run(function, workers=[worker.address]))
    await eventually(lambda: gate.runs)
    yield
    gate.is_open.set()
    assert await call == {worker.address: 1}


async def a_plugins_request(rig, gate, worker):
    class Keeper(SchedulerPlugin):
        def valid_workers_downscaling(self, scheduler, workers):
            return [other for other in workers if other.address != worker.address]

    rig.scheduler.add_plugin(Keeper(), name="keeper")
    yield
    rig.scheduler.remove_plugin("keeper")


async def a_result_that_cannot_be_pickled(rig, gate, worker):
    future = rig.client.submit(lambda: threading.Lock(), **on(worker))
    await wait(future)
    yield
    assert await rig.client.submit(lambda lock: lock.locked(), future, **on(worker)) is False
    await rig.client.cancel(future)


@pytest.mark.parametrize(
    "tie",
    [
        a_running_task,
        a_seceded_task,
        an_actor,
        a_task_that_names_its_worker,
        a_function_run_outside_of_tasks,
        a_plugins_request,
        a_result_that_cannot_be_pickled,
    ],
)
async def test_adapting_keeps_a_worker_that_is_tied_down(rig, gate, tie, monkeypatch):
    # Only that one may be found out by trying.
    patience = 0.3 if tie is a_result_that_cannot_be_pickled else 1000
    monkeypatch.setattr(handover, "_COPY_TIMEOUT", patience)
    rig.group("other")
    await rig.add("other")
    rig.group()
    tied, spare = await rig.add(), await rig.add()
    steps = tie(rig, gate, tied)
    await anext(steps)

    rig.adapt()
    await eventually(lambda: rig.is_gone(spare) and rig.demand == {"cpu": 1})
    rig.adapt(maximum=0)
    await rig.settle()
    await eventually(lambda: rig.is_working(tied))
    assert all(report["workers"].get(tied.name) in (None, "connected") for report in rig.reports)

    await anext(steps, None)
    await eventually(lambda: rig.is_gone(tied))


async def test_adapting_keeps_the_idle_workers_of_a_shuffle(rig, gate):
    rig.group("other")
    rig.group()
    workers = [await rig.add() for _ in range(3)]
    row = np.ones((1, 60))
    early = await rig.client.scatter(row)
    late = rig.client.submit(gate.task, row, True)
    rows = [da.from_delayed(future, row.shape, float) for future in (early, late)]
    with dask.config.set({"array.chunk-size": row.nbytes}):  # Or Dask would first join the rows.
        array = da.concatenate(rows).rechunk((2, 20), method="p2p")
    total = rig.client.compute(array.sum())
    shuffles = rig.scheduler.plugins["shuffle"].active_shuffles
    [run] = await eventually(lambda: gate.runs and list(shuffles.values()))

    rig.adapt()
    await eventually(lambda: rig.demand == {"cpu": len(run.participating_workers)})
    await rig.settle()
    assert list(shuffles.values()) == [run] and all(map(rig.is_working, workers))
    gate.is_open.set()
    assert await total == 120
    await eventually(lambda: len(rig.scheduler.workers) == 1)


@pytest.mark.parametrize("maximum", [3, 0])
async def test_the_last_worker_stays_for_data_of_any_size(rig, maximum):
    rig.group()
    workers = [await rig.add() for _ in range(3)]
    futures = [await rig.client.scatter(b"", workers=[w.address], hash=False) for w in workers]
    rig.adapt(maximum=maximum)
    await eventually(lambda: len(rig.scheduler.workers) == 1)
    await rig.settle()
    assert await rig.client.gather(futures) == [b""] * 3
    await rig.client.cancel(futures)
    await eventually(lambda: not rig.scheduler.workers)


async def test_a_paused_worker_takes_over_no_results(rig):
    rig.group("other")
    with dask.config.set({"distributed.worker.memory.pause": False}):
        paused = await rig.add("other")
    paused.status = Status.paused
    rig.group(resources=GPU)
    holder = await rig.add()
    future = await rig.client.scatter(1, workers=[holder.address])
    rig.adapt()
    await rig.settle()
    assert rig.is_working(holder) and rig.demand == {"cpu": 1}
    paused.status = Status.running
    await eventually(lambda: rig.is_gone(holder))
    assert await future == 1


async def test_a_copy_in_the_same_member_does_not_count_as_moved(rig):
    rig.group("other")
    heir = await rig.add("other")
    rig.group(resources=GPU, processes=2)
    first = await rig.add()
    both = [first.address, (await rig.add(of=first)).address]
    rig.scheduler.extensions["amm"].stop()
    future = await rig.client.scatter(1, workers=both, broadcast=True)
    rig.adapt()
    await eventually(lambda: list(rig.scheduler.workers) == [heir.address])
    assert await future == 1


@pytest.mark.parametrize("turns_out_long", [False, True])
async def test_a_costly_worker_with_a_plain_task_leaves_unless_that_lasts(
    rig, gate, monkeypatch, turns_out_long
):
    monkeypatch.setattr(pins, "_BRIEF", 1000)
    rig.group()
    await rig.add()
    rig.group("gpu", resources=GPU)
    costly = await rig.add("gpu")
    future = rig.client.submit(gate.task, 1, **on(costly))
    await eventually(lambda: gate.runs)
    rig.adapt("gpu")
    await eventually(lambda: costly.status is Status.closing_gracefully)
    await rig.settle(5)
    assert rig.presence(costly) == "connected"
    if turns_out_long:
        monkeypatch.setattr(pins, "_BRIEF", 0)
        await eventually(lambda: rig.is_working(costly) and rig.demand == {"gpu": 1})
    gate.is_open.set()
    await eventually(lambda: rig.is_gone(costly))
    assert await future == 1 and gate.runs == {"1": 1}


async def test_scaling_down_takes_a_worker_that_is_not_tied_down(rig):
    rig.group()
    tied, other = await rig.add(), await rig.add()
    actor = await rig.client.submit(Tally, actor=True, **on(tied))
    large = await rig.client.scatter(b"0" * 10_000, workers=[other.address])
    rig.group(target=1)
    await eventually(lambda: rig.is_gone(other))
    assert await actor.add() == 1 and len(await large) == 10_000


async def test_results_are_spread_over_the_workers_that_stay(rig):
    rig.group()
    workers = [await rig.add() for _ in range(4)]
    futures = [await rig.client.scatter(os.urandom(10**7), [w.address]) for w in workers[:2]]
    with dask.config.set({"distributed.scheduler.active-memory-manager.measure": "managed"}):
        rig.group(retire=[worker.name for worker in workers[:2]], target=2)
        await eventually(lambda: len(rig.scheduler.workers) == 2)
    assert sorted(key for w in workers[2:] for key in w.data) == sorted(f.key for f in futures)
    assert [len(worker.data) for worker in workers[2:]] == [1, 1]


async def test_a_seceded_task_on_a_worker_that_must_leave_gets_what_it_waits_for(rig, gate):
    def parent(address):
        with worker_client() as client:
            here = {"workers": [address], "allow_other_workers": True}
            return client.gather(client.map(gate.task, range(2), **here))

    rig.scheduler.periodic_callbacks["stealing"].stop()
    rig.group()
    leaving = await rig.add()
    future = rig.client.submit(parent, leaving.address)
    await eventually(lambda: gate.runs and len(leaving.state.ready) == 1)
    await rig.add()
    rig.group(retire=[leaving.name], target=1)
    await eventually(lambda: leaving.status is Status.closing_gracefully)
    gate.is_open.set()
    await eventually(lambda: rig.is_gone(leaving))
    assert await future == [0, 1] and set(gate.runs.values()) == {1}


# Growing


@pytest.mark.parametrize("direct", [False, True])
async def test_a_scatter_grows_the_plain_group_from_zero(rig, direct):
    rig.adapt("gpu", resources=GPU)
    rig.adapt()
    scattering = asyncio.ensure_future(rig.client.scatter(7, direct=direct))
    await eventually(lambda: rig.demand == {"gpu": 0, "cpu": 1})
    await rig.add()
    assert await (await scattering) == 7


async def test_dasks_own_wait_for_workers_grows_from_zero_but_a_look_does_not(rig, monkeypatch):
    monkeypatch.setattr(client_calls, "_WAIT_LASTS", 0.5)
    rig.adapt()
    for _ in range(15):
        await rig.client.scheduler.identity()
    await rig.settle()
    assert not any(report["demand"].get("cpu") for report in rig.reports)
    waiting = asyncio.ensure_future(rig.client.wait_for_workers(1))
    await eventually(lambda: rig.demand == {"cpu": 1})
    worker = await rig.add()
    await waiting
    await eventually(lambda: rig.is_gone(worker))


@pytest.mark.parametrize(
    ("count", "group", "demand"),
    [
        (1, None, {"gpu": 0, "cpu": 0}),
        (4, None, {"gpu": 0, "cpu": 2}),
        (6, None, {"gpu": 1, "cpu": 2}),
        (99, None, {"gpu": 3, "cpu": 2}),
        (2, "gpu", {"gpu": 2, "cpu": 0}),
        (2, "fixed", {"gpu": 0, "cpu": 0}),
        (2, "unknown", {"gpu": 0, "cpu": 0}),
    ],
)
async def test_our_clients_wait_asks_for_what_is_missing(rig, count, group, demand):
    rig.group("fixed", target=1)
    rig.adapt("gpu", resources=GPU)
    rig.adapt(maximum=2, processes=2)
    await rig.client.log_event(WAIT_TOPIC, {"count": count, "group": group})
    await rig.settle(3)
    assert rig.demand == demand


async def test_a_task_grows_a_costly_group_if_no_plain_one_may_have_a_worker(rig):
    rig.group()
    rig.adapt("closed", maximum=0)
    rig.adapt("gpu", resources=GPU)
    fire_and_forget(rig.client.submit(abs, -1))
    await eventually(lambda: rig.demand == {"closed": 0, "gpu": 1})


# Lifetimes


def is_expiring(rig, worker):
    return rig.reports[-1]["expiring"] == [worker.name] and rig.presence(worker) == "retiring"


async def expiring_worker(rig):
    """Its lifetime is an hour, and the gateway allows nearly all of that for the handover."""
    rig.group(starting=True)
    with dask.config.set({"distributed.worker.lifetime.duration": "1 hour"}):
        worker = await rig.add()
    lifetimes = rig.scheduler.plugins["cluster-gateway-agent"]._retirement.lifetimes
    lifetime = await eventually(lambda: lifetimes.get(worker.address))
    assert lifetime.seconds == 3600 and 3540 < lifetime.ends_at - time.monotonic() < 3600

    def leave(seconds):
        lifetimes[worker.address] = lifetime._replace(ends_at=time.monotonic() + seconds)

    return worker, leave


async def test_a_worker_near_its_lifetime_works_on_until_its_successor_has_joined(rig):
    worker, leave = await expiring_worker(rig)
    await rig.add()
    future = await rig.client.scatter(os.urandom(8), workers=[worker.address])
    rig.more_orders = {"retire_timeout": 200}
    rig.group()
    await rig.settle(3)
    leave(290)
    await rig.settle(5)
    assert rig.is_working(worker)
    leave(200)
    await eventually(lambda: is_expiring(rig, worker))
    await rig.settle(5)
    assert worker.status is Status.running
    await rig.add()
    await eventually(lambda: rig.is_gone(worker))
    assert len(await future) == 8


async def test_a_task_and_its_result_outlast_the_lifetime_if_the_successor_is_late(
    rig, gate, monkeypatch
):
    monkeypatch.setattr(retirement, "_LAST_MOMENT", 1.5)
    rig.group(starting=True)
    worker = await rig.add(lifetime="3 s")
    future = rig.client.submit(gate.task, 1)
    await asyncio.sleep(3)  # On the same loop as Dask's own timer, which was set before.
    gate.is_open.set()
    await wait(future)
    await rig.settle(5)
    assert is_expiring(rig, worker) and not rig.is_gone(worker)
    await rig.add()
    await eventually(lambda: rig.is_gone(worker))
    assert await future == 1 and gate.runs == {"1": 1}


async def test_at_a_cap_the_last_worker_leaves_at_its_lifetime_to_make_room(rig):
    worker, leave = await expiring_worker(rig)
    rig.group(starting=False)
    future = rig.client.submit(abs, -1)
    await wait(future)
    leave(100)
    await eventually(lambda: is_expiring(rig, worker))
    await rig.settle(5)
    assert worker.status is Status.running
    leave(1)
    await eventually(lambda: rig.is_gone(worker))


async def test_workers_that_all_must_leave_pass_their_results_along(rig):
    rig.group()
    workers = [await rig.add() for _ in range(3)]
    futures = [await rig.client.scatter(n, workers=[w.address]) for n, w in enumerate(workers)]
    rig.group(retire=[worker.name for worker in workers])
    await eventually(lambda: len(rig.scheduler.workers) == 1)
    successor = await rig.add()
    await eventually(lambda: list(rig.scheduler.workers) == [successor.address])
    assert await rig.client.gather(futures) == [0, 1, 2]


# Idleness


def is_idle(rig):
    return rig.reports[-1]["idle_for"] is not None


async def test_a_task_that_nothing_will_ever_run_does_not_keep_a_cluster_from_being_idle(rig):
    rig.group()
    fire_and_forget(rig.client.submit(abs, -1))
    await eventually(lambda: rig.scheduler.tasks and rig.scheduler.idle_since is None)
    await eventually(lambda: not is_idle(rig))
    await rig.client.close()
    await eventually(lambda: is_idle(rig))
    assert rig.scheduler.tasks

    rig.group(target=1)
    await eventually(lambda: not is_idle(rig))
    rig.group(target=0)
    await eventually(lambda: is_idle(rig))
    await rig.connect()
    await eventually(lambda: not is_idle(rig))


@pytest.mark.parametrize("step", [-86400, 86400])
async def test_a_step_of_the_wall_clock_does_not_change_how_long_a_cluster_was_idle(
    rig, monkeypatch, step
):
    began = time.monotonic()
    await eventually(lambda: is_idle(rig))
    idle_by, wall_clock = time.monotonic(), time.time
    await rig.settle(1)
    monkeypatch.setattr(time, "time", lambda: wall_clock() + step)
    monkeypatch.setattr(distributed.scheduler, "time", time.time)
    stepped_at = time.monotonic()
    rig.adapt()  # It makes the agent report again.
    await eventually(lambda: rig.demand)
    assert stepped_at - idle_by <= rig.reports[-1]["idle_for"] < time.monotonic() - began + 60
