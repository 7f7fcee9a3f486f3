"""Notices executors that die before they register, which Spark would launch again for ever."""

from __future__ import annotations

import contextlib
import os
import time
from typing import Any

from .pages import Pages

PERIOD = 2
_MOST_FAILURES = 5
_LOG_BYTES = 2000
_MARK = "CLUSTER_GATEWAY_DRIVER"


def marked() -> dict[str, str]:
    """Return the setting by which this member knows its applications' executors from others'."""
    return {f"spark.executorEnv.{_MARK}": os.environ["CLUSTER_GATEWAY_MEMBER"]}


class ExecutorWatch:
    def __init__(self, pages: Pages) -> None:
        self._pages = pages
        self._mark = f"{_MARK} -> {os.environ['CLUSTER_GATEWAY_MEMBER']}"
        self._healthy: set[str] = set()

    def wait(self) -> str:
        """Block until there is a failure, and return it."""
        while not (failure := self.failure()):
            time.sleep(PERIOD)
        return failure

    def failure(self) -> str | None:
        """Say so if an application of this member has no executor that can start. This blocks."""
        with contextlib.suppress(OSError):
            master = self._pages.read("/json/")
            workers = [one["id"] for one in master["workers"] if one["state"] == "ALIVE"]
            self._healthy &= (applications := {one["id"] for one in master["activeapps"]})
            for application in applications - self._healthy:
                if len(self._pages.of_application(application, "allexecutors")) > 1:
                    self._healthy.add(application)  # The first is its driver.
                elif output := self._output_of_failures(application, workers):
                    return f"Spark's executors keep failing to start. One wrote:\n{output}"
        return None

    def _output_of_failures(self, application: str, workers: list[str]) -> str | None:
        """Return what a failed executor wrote, or None while any worker may yet start one."""

        def own(executors: list[dict[str, Any]]) -> list[int]:
            alike = (one for one in executors if one["appid"] == application)
            return [one["id"] for one in alike if self._mark in one["appdesc"]["command"]]

        failed = None
        for worker in workers:
            state = self._pages.read(f"/proxy/{worker}/json/")
            if len(finished := own(state["finishedexecutors"])) >= _MOST_FAILURES:
                failed = f"/proxy/{worker}/log/?appId={application}&executorId={max(finished)}"
            elif finished or own(state["executors"]):
                return None
        return failed and "\n".join(self._tail(failed, kind) for kind in ("stderr", "stdout"))

    def _tail(self, path: str, kind: str) -> str:
        text = self._pages.text(f"{path}&logType={kind}&byteLength={_LOG_BYTES}")
        # Spark puts a heading first, and stderr begins with the command and a rule.
        return text.partition("\n")[2].rpartition("=" * 40)[2].strip()
