"""The gateway's pods in one namespace, kept current by one list and one watch."""

import asyncio
import json
import logging
import random
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import aiohttp

from gateway_server.backends import BackendError, TemporaryError

from ._api import Api, ApiError, in_users_words
from ._events import PodEvents
from ._labels import member_name

log = logging.getLogger(__name__)

_WATCH_SECONDS = 120
# This is longer than a watch lasts, so only a connection that died in silence runs into it.
_WATCH_TIMEOUT = aiohttp.ClientTimeout(connect=10, sock_read=_WATCH_SECONDS + 15)
_LONGEST_DELAY = 5
_REMEMBER_DELETED_FOR = 600


@dataclass(slots=True)
class WatchedPod:
    """A pod as it was last seen. A deleted one is kept for a while, to say why it ended."""

    pod: dict[str, Any]
    seen_at: float = field(default_factory=time.monotonic)
    is_deleted: bool = False
    is_stopping: bool = False
    """Whether it was the gateway that asked for its deletion."""
    stuck_since: dict[tuple[str, str], float] = field(default_factory=dict)
    """When each container was first seen with each kind of failure."""


class PodWatch:
    def __init__(
        self, api: Api, namespace: str, selector: str, wake: Callable[[str], None]
    ) -> None:
        self.pods: dict[str, WatchedPod] = {}
        """By the name of the member or spare that each is."""
        self.warnings = PodEvents(api, namespace, "type=Warning")
        self.pulls = PodEvents(api, namespace, "reason=Pulling")
        self.used_at = time.monotonic()
        self._api, self._selector, self._wake = api, selector, wake
        self._path = f"namespaces/{namespace}/pods"
        self._error: BackendError | None = None
        self._has_tried = asyncio.Event()
        self._task = asyncio.create_task(self._run(), name=f"watch the pods of {namespace}")

    async def close(self) -> None:
        self._task.cancel()
        await asyncio.wait([self._task])

    async def error(self) -> BackendError | None:
        """Return why `pods` may be out of date, or None. This waits for the first list."""
        self.used_at = time.monotonic()
        await self._has_tried.wait()
        return self._error

    def saw_deleted(self, name: str) -> bool:
        return name in self.pods and self.pods[name].is_deleted

    def note_created(self, pod: dict[str, Any]) -> None:
        """A check straight after a start must find the pod, even if the watch lags."""
        known = self.pods.get(name := member_name(pod["metadata"]))
        if known is None or known.pod["metadata"]["uid"] != pod["metadata"]["uid"]:
            self.pods[name] = WatchedPod(_slim(pod))

    async def _run(self) -> None:
        version, failures = None, 0
        while True:
            try:
                if version is None:
                    version = await self._list()
                with in_users_words():
                    version = await self._watch(version)
                failures = 0
            except Exception as error:
                log.debug("The watch of %s broke: %r", self._path, error)
                version, failures = None, failures + 1
            self._forget_deleted()
            await asyncio.sleep(
                min(0.1 * 2 ** min(failures, 9), _LONGEST_DELAY) * random.uniform(0.5, 1)
            )

    async def _list(self) -> str:
        began = time.monotonic()
        found: dict[str, Any] = {}
        try:
            with in_users_words():
                async for page in self._api.pages(self._path, labelSelector=self._selector):
                    found |= {member_name(pod["metadata"]): _slim(pod) for pod in page["items"]}
        except Exception as error:
            if self._error is None:
                log.warning("Cannot list %s. %s", self._path, error)
            unexpected = TemporaryError(f"Kubernetes cannot be asked ({type(error).__name__}).")
            self._note_listed(error if isinstance(error, BackendError) else unexpected)
            raise
        for name, known in self.pods.items():
            # A pod that was created while the list was on its way is not in it.
            known.is_deleted |= name not in found and known.seen_at < began
        for pod in found.values():
            self._see(pod, is_deleted=False)
        self._note_listed(None)
        return str(page["metadata"]["resourceVersion"])

    async def _watch(self, version: str) -> str:
        """Follow changes, and return the version to resume from. Any error calls for a new list."""
        query = {
            "watch": "true",
            "labelSelector": self._selector,
            "resourceVersion": version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": _WATCH_SECONDS,
        }
        async with self._api.request("GET", self._path, None, query, _WATCH_TIMEOUT) as reply:
            async for line in reply.content:
                event = json.loads(line)
                subject = event["object"]
                if event["type"] == "ERROR":
                    raise ApiError(subject["code"], subject.get("reason", ""), subject["message"])
                version = subject["metadata"]["resourceVersion"]
                if event["type"] != "BOOKMARK":
                    self._see(_slim(subject), is_deleted=event["type"] == "DELETED")
                    self._wake(member_name(subject["metadata"]))
        return version

    def _see(self, pod: dict[str, Any], *, is_deleted: bool) -> None:
        if (name := member_name(pod["metadata"])) != pod["metadata"]["name"]:
            self.pods.pop(pod["metadata"]["name"], None)  # It is no longer that spare.
        known = self.pods.setdefault(name, WatchedPod(pod))
        known.pod, known.is_deleted, known.seen_at = pod, is_deleted, time.monotonic()

    def _note_listed(self, error: BackendError | None) -> None:
        self._error = error
        self._has_tried.set()
        for name in self.pods:
            self._wake(name)

    def _forget_deleted(self) -> None:
        long_ago = time.monotonic() - _REMEMBER_DELETED_FOR
        self.pods = {n: s for n, s in self.pods.items() if not s.is_deleted or s.seen_at > long_ago}


def _slim(pod: dict[str, Any]) -> dict[str, Any]:
    """The spec and the field history are most of a pod's size, and nothing here reads them."""
    pod.pop("spec", None)
    pod["metadata"].pop("managedFields", None)
    return pod
