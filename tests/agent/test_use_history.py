import json
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway_agent.dask.use import DaskUse
from gateway_agent.use_history import MEANS, MOST_SAMPLES, PEAKS, Reading, UseHistory
from gateway_server._services.true_use import LARGEST_HISTORY


def history_of(readings):
    """Each is a pair of its seconds and its sample. Also return the times at which it was sent."""
    now, sent = [0], []
    history = UseHistory(lambda: now[0])
    for seconds, sample in readings:
        now[0] += seconds
        history.add(Reading(sample))
        if history.is_due:
            sent.append(now[0])
            history.message()
    return history.message(), sent


@given(st.lists(st.tuples(st.floats(0.5, 90), st.integers(0, 999)), min_size=1, max_size=40))
def test_thinning_keeps_totals_and_peaks(pattern):
    readings = [(s, {"cpu": n, "memory": n, "finished": n}) for s, n in pattern * 20]
    series = json.loads(history_of(readings)[0])["use"]["series"]
    assert len(series["seconds"]) <= MOST_SAMPLES
    assert max(series["memory"]) == max(n for _, n in pattern)
    assert sum(series["finished"]) == 20 * sum(n for _, n in pattern)
    used = sum(seconds * cpu for seconds, cpu in zip(series["seconds"], series["cpu"], strict=True))
    assert used == pytest.approx(20 * sum(s * n for s, n in pattern), rel=0.002, abs=1)


def test_a_long_history_of_a_huge_cluster_is_small_and_seldom_sent():
    sample = dict.fromkeys((*MEANS, *PEAKS, "finished"), 123456789012345.678)
    message, sent = history_of([(1, sample)] * 7200)
    assert len(message) < LARGEST_HISTORY
    assert sent[0] == 3 and sent[-1] - sent[-2] == 60


def test_only_the_gpus_that_dask_measures_count():
    def worker(**metrics):
        return SimpleNamespace(metrics=metrics, processing={"task"}, executing={"task"})

    members = {"a": [worker(gpu_utilization=50)], "b": [worker(gpu_utilization=None)]}
    workers = {name: found for name, [found] in members.items()}
    use = DaskUse(SimpleNamespace(workers=workers, queued=[], unrunnable=[]))
    group = {"members": ["a", "b", "gone"], "cores": 2, "gpus": 4, "memory": 10}
    sample = use.read({"gpu": group}, members).sample
    assert (sample["gpus"], sample["gpu"], sample["cores"]) == (1, 0.5, 4)
    assert "gpu" not in use.read({"cpu": group | {"gpus": 0}}, members).sample
