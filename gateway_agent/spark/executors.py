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
    """The setting by which this member knows its applications' executors from others'."""
    return {f"spark.executorEnv.{_MARK}": os.environ["CLUSTER_GATEWAY_MEMBER"]}


class ExecutorWatch:
    def __init__(self, pages: Pages) -> None:
        self._pages = pages
        self._mark = f"{_MARK} -> {os.environ['CLUSTER_GATEWAY_MEMBER']}"
        self._sound: set[str] = set()

    def wait(self) -> str:
        """Blocks until there is a complaint."""
        while not (complaint := self.complaint()):
            time.sleep(PERIOD)
        return complaint

    def complaint(self) -> str | None:
        """If an application of this member has had no executor, and none can start. It blocks."""
        with contextlib.suppress(OSError):
            master = self._pages.read("/json/")
            workers = [one["id"] for one in master["workers"] if one["state"] == "ALIVE"]
            self._sound &= (applications := {one["id"] for one in master["activeapps"]})
            for application in applications - self._sound:
                if len(self._pages.of_application(application, "allexecutors")) > 1:
                    self._sound.add(application)  # The first is its driver.
                elif output := self._output_of_failures(application, workers):
                    return f"Spark's executors keep failing to start. One wrote:\n{output}"
        return None

    def _output_of_failures(self, application: str, workers: list[str]) -> str | None:
        """None while there is hope on any worker."""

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
