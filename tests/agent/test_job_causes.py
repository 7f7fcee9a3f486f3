"""How a driver finds the cause of a failure, with real programs and no gateway."""

import os
import sys
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from gateway_agent.job import driver, failures
from gateway_agent.job.ending import Ending
from gateway_agent.job.engine import JobEngine
from gateway_agent.job.program import supervise
from gateway_agent.requests import Refused
from gateway_agent.spark import failures as spark_failures


@pytest.fixture
def run(tmp_path):
    (work := tmp_path / "work").mkdir()
    for name, text, mode in [
        ("plain", "#!/bin/sh\n", 0o600),
        ("bare", "echo hi\n", 0o700),
        ("foreign", "#! /no/such/shell -e\n", 0o700),
        ("by-env", "#!/usr/bin/env nosuchshell\n", 0o700),
    ]:
        (work / name).write_text(text)
        (work / name).chmod(mode)
    engine, member = JobEngine({"time_limit": 0}), Mock(scratch=tmp_path)
    return lambda *words: supervise(list(words), {**os.environ, "LC_ALL": "C"}, engine, member)


@pytest.mark.parametrize(
    ("words", "status", "why"),
    [
        (["nosuchprog"], 127, "there is no such program on the PATH"),
        (["/no/such"], 127, "there is no such file"),
        (["ls -l"], 127, "no shell reads them"),
        (["bare"], 127, "write './bare'"),
        (["./foreign"], 127, "its '#!' line names '/no/such/shell'"),
        (["./plain"], 126, "it is not executable"),
        (["./bare"], 126, "needs a '#!' line"),
        (["/"], 126, "it is a directory"),
        (["true", "x" * 200_000], 126, "too long"),
        (["true", "\0"], 126, "NUL"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_program_that_cannot_run(run, words, status, why):
    ending = run(*words)
    assert (ending.exit_status, ending.has_run, ending.is_final) == (status, False, True)
    assert ending.cause.startswith(f"Cannot run {words[0]!r}: ") and why in ending.cause


def test_causes_in_a_commands_output(run):
    assert run(sys.executable, "-c", "{}['day']") == Ending(1, cause="KeyError: 'day'")
    assert "nosuchshell" in run("./by-env").cause
    assert run("sh", "-c", "nosuchprog").cause.endswith("not found")
    survived = f"{sys.executable} -c 1/0; seq 100; exit 1"
    assert run("sh", "-c", survived) == Ending(1)
    assert run("sh", "-c", f"{sys.executable} -c 1/0; exit 0") == Ending(0)


def test_all_output_is_passed_on_in_its_order(run, capfd):
    run("sh", "-c", "seq 200000; echo error >&2; printf last")
    assert capfd.readouterr().out == "".join(f"{n}\n" for n in range(1, 200_001)) + "error\nlast"


@pytest.mark.parametrize("counts", [(2, 2), (2, 3)])
def test_a_kill_is_for_memory_if_linux_has_counted_one(run, monkeypatch, counts):
    monkeypatch.setattr(failures, "count_memory_kills", iter(counts).__next__)
    assert run("sh", "-c", "kill -9 $$") == Ending(-9, is_out_of_memory=counts == (2, 3))


@pytest.mark.parametrize(
    ("groups", "file"),
    [
        ("0::/job/step\n", "job/memory.events"),
        ("0::/\n", "memory.events"),
        ("5:cpu:/x\n4:memory:/docker/1\n0::/\n", "memory/memory.oom_control"),
    ],
)
def test_both_versions_of_control_groups_are_read(tmp_path, groups, file):
    assert failures.count_memory_kills(tmp_path) == 0
    counters = "oom_kill_disable 0\noom 9\noom_kill 4\n"
    for path, text in {"proc/self/cgroup": groups, f"sys/fs/cgroup/{file}": counters}.items():
        (tmp_path / path).parent.mkdir(parents=True)
        (tmp_path / path).write_text(text)
    assert failures.count_memory_kills(tmp_path) == 4


def test_a_result_that_a_proxy_refuses_is_reported_as_too_large(tmp_path):
    routes = []

    def send(_, route, content):
        routes.append(route)
        if content:
            raise Refused("driver", 413, "Too large.")

    (tmp_path / "result").write_bytes(bytes(5))
    driver._report(SimpleNamespace(send=send), Ending(0), tmp_path, 100)
    assert "problem=result_too_large&result_size=5" in routes[1]


SHUTDOWN = "27/01/04 09:30:00 INFO SparkContext: Invoking stop() from shutdown hook\n" * 30
FRAMES = 'Traceback (most recent call last):\n  File "a.py", line 1, in <module>\n    f()\n'


@pytest.mark.parametrize(
    ("output", "status", "cause"),
    [
        (f"{FRAMES}KeyError: 'day'\n", 1, "KeyError: 'day'"),
        (f"{FRAMES}KeyError: 'day'\n", 3, None),
        (
            f"{FRAMES}py4j.protocol.Py4JJavaError: An error occurred while calling o1.csv.\n"
            ": java.io.IOException: No disk\n\tat a.B.c(B.java:1)\n",
            1,
            "java.io.IOException: No disk",
        ),
        (
            'Exception in thread "main" java.lang.RuntimeException: outer\n\tat Main.main\n'
            "Caused by: java.io.IOException: inner\n\t... 12 more\n",
            1,
            "java.io.IOException: inner",
        ),
        ("Error: Failed to load class Mian.\n", 101, "Error: Failed to load class Mian."),
        ("all is well\n", 1, None),
    ],
)
def test_causes_among_sparks_logs(output, status, cause):
    assert spark_failures.cause_in(SHUTDOWN + output + SHUTDOWN, status) == cause
