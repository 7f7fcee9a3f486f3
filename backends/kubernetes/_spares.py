"""The pods of spares, and when one would be the same as a pod that is made for a member."""

import hashlib
import json
import re
from collections.abc import Mapping
from typing import Any

from gateway_server.backends import Launch, Member, PermanentError, Settings, TemporaryError

from . import _labels
from ._objects import Objects, secret_name
from ._pod_template import FILES_DIRECTORY, FILES_VOLUME

_OWN_VOLUME, _OWN_DIRECTORY = "gateway-spare", "/etc/cluster-gateway-spare"
_MARKS = _labels.CLUSTER, _labels.ROLE, _labels.USER, _labels.MEMBER
_REFERENCES = "secretKeyRef", "configMapKeyRef"
# The kubelet fills these in as a container starts, when a spare has no cluster and no user yet.
_SET_AT_START = re.compile(r"metadata\.(name|labels|annotations)\b|\$\(CLUSTER_GATEWAY_")


def admitted(sent: Mapping[str, Any], pod: Mapping[str, Any], member: Member) -> dict[str, Any]:
    """Return what a dry run says of a member's pod, after the webhooks have changed it.

    The labels that were `sent` are left out, since an adoption changes them. What acts on
    annotations, such as a network plug-in, does so only as a pod starts.
    """
    annotations = dict(pod["metadata"].get("annotations", {}))
    annotations.pop(_labels.USER, None)
    added = dict(pod["metadata"]["labels"].items() - sent["metadata"]["labels"].items())
    text = json.dumps([pod["spec"], annotations, added], sort_keys=True).replace(member.cluster, "")
    text = re.sub(r"kube-api-access-\w+", "", text)
    digest = hashlib.sha256(text.encode()).hexdigest()
    return {"digest": digest, "obstacle": _obstacle(pod["spec"], secret_name(member))}


def _obstacle(spec: Mapping[str, Any], own_secret: str) -> str | None:
    """Say what would make such a pod differ, only because it was started earlier."""
    if _SET_AT_START.search(json.dumps(spec)):
        return "Its pods read their own name, labels or annotations as they start."
    if "activeDeadlineSeconds" in spec:
        return "Its pods have an activeDeadlineSeconds, which a spare would use up."
    for container in (*spec["containers"], *spec.get("initContainers", ())):
        if container.get("imagePullPolicy") == "Always" and "@" not in container["image"]:
            return (
                "Its pods pull their image at every start, so a spare's might be out of date. "
                "Name the image by a digest, or set image_pull_policy to IfNotPresent."
            )
        sources = (variable.get("valueFrom", {}) for variable in container.get("env", ()))
        names = {source[key]["name"] for source in sources for key in _REFERENCES if key in source}
        if container.get("envFrom") or names - {own_secret}:
            return (
                "Its pods take variables from a Secret or ConfigMap, so a spare's might be out of "
                "date. Mount it as a volume instead."
            )
    return None


def likeness(settings: Settings) -> str:
    if (facts := settings.get("admitted")) is None:
        raise TemporaryError("The namespace's quota has no room for such a pod.")
    if settings["pip_packages"]:
        raise PermanentError("Its pods install packages as they start. Put those into the image.")
    if facts["obstacle"]:
        raise PermanentError(facts["obstacle"])
    # A subclass may have changed the settings since the dry run.
    template = settings["pod"]["spec"], settings["pod"]["metadata"]["annotations"]
    others = {name: value for name, value in settings.items() if name != "pod"}
    return json.dumps([template, others], sort_keys=True)


def as_spare(made: dict[str, Any], objects: Objects, pool: str) -> dict[str, Any]:
    """Turn the labels of a guest's pod or Secret into a spare's."""
    metadata = made["metadata"]
    kept = {name: value for name, value in metadata["labels"].items() if name not in _MARKS}
    metadata["labels"] = kept | _labels.spare_labels(objects.gateway, pool)
    del metadata["annotations"][_labels.USER]
    return made


def spare_pod(objects: Objects, launch: Launch, pool: str) -> dict[str, Any]:
    """Its own files are mounted apart, so that its member's can be where any member's are."""
    pod = as_spare(objects.pod(launch, []), objects, pool)
    container, volumes = pod["spec"]["containers"][0], pod["spec"]["volumes"]
    container["args"][-1:] = [f"{_OWN_DIRECTORY}/{launch.shape.script}", FILES_DIRECTORY]
    for volume in volumes:
        if volume["name"] == FILES_VOLUME:
            volume["name"] = _OWN_VOLUME
    volumes.append({"name": FILES_VOLUME, "emptyDir": {"medium": "Memory"}})
    for mount in container["volumeMounts"]:
        if mount["name"] == FILES_VOLUME:
            mount["readOnly"] = False
    own = {"name": _OWN_VOLUME, "mountPath": _OWN_DIRECTORY, "readOnly": True}
    container["volumeMounts"].append(own)
    return pod


def adoption(
    objects: Objects, spare: Member, member: Member, owners: list[dict[str, Any]]
) -> dict[str, Any]:
    """Return the merge patch that gives a spare's pod the member's labels, and none of its own."""
    metadata = objects.pod_metadata(member, owners)
    dropped = dict.fromkeys([_labels.POOL, *spare.settings["pod"]["metadata"]["labels"]])
    return {
        "metadata": {
            "labels": dropped | metadata["labels"],
            "annotations": {_labels.USER: member.owner},
            "ownerReferences": owners,
        }
    }
