"""What a pod's status means for its member, in words for the user."""

import time
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from gateway_server.backends import Observation, State

from ._pod_template import CONTAINER
from ._pod_watch import WatchedPod

_PERMANENT_FAILURES = ("InvalidImageName", "ErrImageNeverPull")
_IMAGE_FAILURES = (
    *_PERMANENT_FAILURES,
    "ErrImagePull",
    "ImageInspectError",
    "ImagePullBackOff",
    "RegistryUnavailable",
    "SignatureValidationFailed",
)
_CONTAINER_FAILURES = ("CreateContainerConfigError", "CreateContainerError")
_LOST_NODE_AFTER = 60


def observe(watched: WatchedPod | None, stuck_timeout: float) -> Observation:
    """A pod may fail to pull its image or create its container for `stuck_timeout` seconds."""
    if watched is None:
        return Observation(State.ABSENT)
    metadata, status = watched.pod["metadata"], watched.pod.get("status", {})
    if watched.is_stopping and not watched.is_deleted:
        # The deletion's time stamp is when the grace period ends.
        deadline = metadata.get("deletionTimestamp")
        if (
            deadline
            and time.time() - datetime.fromisoformat(deadline).timestamp() > _LOST_NODE_AFTER
        ):
            return Observation(State.EXITED, "Its node does not confirm that the pod has ended.")
        return Observation(State.RUNNING)
    if cause := _outside_cause(watched):
        return Observation(State.ABSENT if watched.is_deleted else State.EXITED, *cause)
    state = _container_state(status)
    if ended := state.get("terminated"):
        return _exit(ended)
    if status.get("phase") == "Failed":
        return Observation(State.EXITED, _why_it_failed(status), "pod_failed")
    if "running" in state:
        if host := status.get("podIP"):
            return Observation(State.RUNNING, host=host)
        return Observation(State.PENDING)
    return _waiting(watched, stuck_timeout)


def is_being_set_up(watched: WatchedPod) -> bool:
    """In this state, only events say what holds a pod up, such as a volume that is missing."""
    state = _container_state(watched.pod.get("status", {}))
    return state.get("waiting", {}).get("reason") in ("ContainerCreating", "PodInitializing")


def is_stuck(seen: Observation) -> bool:
    """Return whether the pod's container failed to start, although the kubelet goes on trying."""
    return seen.code in ("image_pull_failed", "container_failed")


def evicted(why: str | None) -> tuple[str, str]:
    return f"Its pod was evicted: {_sentence(why)}", "evicted"


def _outside_cause(watched: WatchedPod) -> tuple[str, str] | None:
    """Return a message and a code, if something other than the member itself ended the pod."""
    status = watched.pod.get("status", {})
    disruption = _condition(status, "DisruptionTarget", "True")
    is_going = watched.is_deleted or "deletionTimestamp" in watched.pod["metadata"]
    if status.get("reason") == "Evicted":
        return evicted(status.get("message"))
    if disruption and (is_going or status.get("phase") == "Failed"):
        code = "preempted" if "Preemption" in disruption.get("reason", "") else "evicted"
        return f"Its pod was {code}: {_sentence(disruption.get('message'))}", code
    if status.get("reason") and status.get("phase") == "Failed":
        return _why_it_failed(status), "pod_failed"
    return ("Its pod was deleted.", "pod_deleted") if is_going else None


def _exit(ended: Mapping[str, Any]) -> Observation:
    if ended.get("reason") == "OOMKilled":
        message = "Kubernetes killed it (OOMKilled)."
        return Observation(State.EXITED, message, "out_of_memory", ended["exitCode"])
    detail = _sentence(ended["message"]) if ended.get("message") else None
    return Observation(State.EXITED, detail, exit_status=ended["exitCode"])


def _why_it_failed(status: Mapping[str, Any]) -> str:
    for container in status.get("initContainerStatuses", []):
        if code := container["state"].get("terminated", {}).get("exitCode"):
            return f"Its init container {container['name']} exited with status {code}."
    return f"Its pod failed ({status.get('reason', 'unknown')}): {_sentence(status.get('message'))}"


def _waiting(watched: WatchedPod, stuck_timeout: float) -> Observation:
    status = watched.pod.get("status", {})
    if unscheduled := _condition(status, "PodScheduled", "False"):
        why = _sentence(unscheduled.get("message"))
        code = "no_capacity" if "Insufficient" in why or "Too many pods" in why else None
        return Observation(State.PENDING, f"No node can take its pod: {why}", code)
    containers = status.get("initContainerStatuses", []) + status.get("containerStatuses", [])
    for container in containers:
        waiting = container["state"].get("waiting", {})
        reason, detail = waiting.get("reason"), _sentence(waiting.get("message"))
        if reason in _IMAGE_FAILURES:
            code, message = (
                "image_pull_failed",
                f"The image {container['image']} cannot be pulled: {detail}",
            )
        elif reason in _CONTAINER_FAILURES:
            code, message = "container_failed", f"Its container cannot be created: {detail}"
        else:
            continue
        since = watched.stuck_since.setdefault((container["name"], code), time.monotonic())
        if reason in _PERMANENT_FAILURES or time.monotonic() - since >= stuck_timeout:
            return Observation(State.EXITED, message, code)
        return Observation(State.PENDING, message)
    return Observation(State.PENDING)


def _container_state(status: Mapping[str, Any]) -> Any:
    return next(
        (c["state"] for c in status.get("containerStatuses", []) if c["name"] == CONTAINER), {}
    )


def _condition(status: Mapping[str, Any], kind: str, value: str) -> Any:
    return next(
        (c for c in status.get("conditions", []) if (c["type"], c["status"]) == (kind, value)), None
    )


def _sentence(text: str | None) -> str:
    return f"{(text or 'no reason was given').strip().rstrip('.')}."
