import contextlib
import time
from typing import Any

from gateway_server.backends import BackendError

from ._api import Api, in_users_words


class PodWarnings:
    """The warning events of one namespace, for what a pod's own status leaves out."""

    def __init__(self, api: Api, namespace: str) -> None:
        self._api, self._path = api, f"namespaces/{namespace}/events"
        self._read_at = float("-inf")
        self._by_pod: dict[str, list[dict[str, Any]]] = {}

    async def about(self, pod: str, *, read_after: float) -> list[dict[str, Any]]:
        """Return a pod's warnings, oldest first, from a list read after that monotonic time."""
        if self._read_at < read_after:
            self._read_at = time.monotonic()
            with contextlib.suppress(BackendError), in_users_words():
                selector = "type=Warning,involvedObject.kind=Pod"
                by_pod: dict[str, list[dict[str, Any]]] = {}
                async for page in self._api.pages(self._path, fieldSelector=selector):
                    for event in page["items"]:
                        by_pod.setdefault(event["involvedObject"]["name"], []).append(event)
                self._by_pod = by_pod
        # The list is in the order of first occurrence, and a warning may have recurred since.
        return sorted(self._by_pod.get(pod, []), key=lambda event: event.get("lastTimestamp") or "")
