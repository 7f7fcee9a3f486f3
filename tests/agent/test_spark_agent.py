"""What Spark's agent concludes. The pages are made up here; tests/spark reads real ones."""

from types import SimpleNamespace

import pytest

from gateway_agent.spark.agent import SparkAgent
from gateway_agent.spark.executors import ExecutorWatch
from gateway_agent.spark.load import CONNECT_APPLICATION, Load
from gateway_agent.spark.pages import Pages

WORKERS = ["w1", "w2", "w3"]


class MadeUpPages(Pages):
    def __init__(self, name=CONNECT_APPLICATION, **pages):
        workers = [{"id": id, "state": "ALIVE", "coresused": 2} for id in WORKERS]
        master = {"workers": workers, "activeapps": [{"id": "app", "name": name, "cores": 0}]}
        self.pages = {"json": master, **pages}

    def read(self, path):
        for part in path.partition("?")[0].split("/")[::-1]:
            if part in self.pages and (part != "json" or path == "/json/"):
                return self.pages[part]
        raise ConnectionError(path)

    def text(self, path):
        return f"Heading\nCommand\n{'=' * 40}\n\nin {path.split('logType=')[1][:6]}\n"


def executor(worker, *, tasks=0, shuffled=0, slots=2):
    logs = {"stderr": f"/root/proxy/{worker}/logPage/?appId=app"}
    counts = {"activeTasks": tasks, "totalShuffleWrite": shuffled, "rddBlocks": 0}
    return {"executorLogs": logs, "totalCores": 2, "maxTasks": slots, **counts}


def busy(tasks, *executors):
    stages = [{"numTasks": tasks + 5, "numCompletedIndices": 5}]
    return MadeUpPages(stages=stages, executors=executors)


def decide(pages, *, target, adaptive):
    agent = SparkAgent(None, {}, SimpleNamespace(used_at=0), Load(pages))
    group = {"members": WORKERS, "retire": [], "threads": 2, "maximum": 9}
    agent.orders["groups"] = {"default": {**group, "target": target, "adaptive": adaptive}}
    agent.survey()
    status = agent.status()
    staying = [name for name, state in status.workers.items() if state == "connected"]
    return status.demand.get("default"), staying


def test_a_scale_down_spares_the_worker_that_computes_and_then_the_one_with_data():
    pages = busy(1, executor("w1"), executor("w2", shuffled=9), executor("w3", tasks=1))
    assert decide(pages, target=2, adaptive=False) == (None, ["w2", "w3"])
    assert decide(pages, target=1, adaptive=False) == (None, ["w3"])


@pytest.mark.parametrize(
    ("pages", "demand", "staying"),
    [
        (busy(2, executor("w2", tasks=1), executor("w3", tasks=1)), 2, ["w2", "w3"]),
        (busy(1, executor("w2", shuffled=9), executor("w3", tasks=1)), 2, ["w2", "w3"]),
        (busy(0, executor("w2", shuffled=9)), 0, []),
        (busy(4, executor("w1", tasks=1, slots=1)), 4, WORKERS),
        (busy(99), 9, WORKERS),
        (MadeUpPages("a job without pages"), 1, ["w1"]),
        (MadeUpPages(), 0, []),
    ],
)  # fmt: skip
def test_adapting_asks_for_the_tasks_slots_and_loses_no_work(pages, demand, staying):
    assert decide(pages, target=0, adaptive=True) == (demand, staying)


def worker(failed=0, running=0, driver="me"):
    def executors(count):
        description = {"command": f"Map(CLUSTER_GATEWAY_DRIVER -> {driver})"}
        return [{"id": n, "appid": "app", "appdesc": description} for n in range(count)]

    return {"finishedexecutors": executors(failed), "executors": executors(running)}


@pytest.mark.parametrize(
    ("pages", "fails"),
    [
        ({"w2": worker(5, 1)}, True),
        ({"w2": worker(4, 1)}, False),
        ({"w2": worker(5, driver="another")}, False),
        ({"w2": worker(5), "w3": worker(0, 1)}, False),
        ({"w2": worker(5), "allexecutors": ["driver", "one that once worked"]}, False),
    ],
)
def test_executors_are_given_up_only_if_none_can_start(monkeypatch, pages, fails):
    monkeypatch.setenv("CLUSTER_GATEWAY_MEMBER", "me")
    pages = {"allexecutors": ["driver"], **dict.fromkeys(WORKERS, worker()), **pages}
    failure = ExecutorWatch(MadeUpPages(**pages)).failure()
    assert failure.endswith("wrote:\nin stderr\nin stdout") if fails else failure is None
