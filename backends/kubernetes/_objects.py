"""The pods and Secrets that are sent to Kubernetes."""

import base64
import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from gateway_server.backends import REQUIREMENTS_FILE, Launch, Member

from . import _labels
from ._pod_template import FILES_DIRECTORY, FILES_VOLUME


@dataclass(frozen=True, slots=True)
class Objects:
    gateway: str
    common_labels: Mapping[str, str]
    common_annotations: Mapping[str, str]

    def pod(self, launch: Launch, owners: list[dict[str, Any]]) -> dict[str, Any]:
        member = launch.member
        pod: dict[str, Any] = copy.deepcopy(member.settings["pod"])
        pod["metadata"] = self.pod_metadata(member, owners)
        container = pod["spec"]["containers"][0]
        # The command goes into the arguments, so that the image's entry point still runs.
        command = launch.shape.command(member.settings["python"], FILES_DIRECTORY)
        container["args"] = [*container.get("args", []), *command]
        container["env"] += [
            # Kubernetes would expand $(NAME).
            {"name": name, "value": value.replace("$", "$$")}
            for name, value in launch.environment.items()
        ]
        container["env"] += [
            {
                "name": name,
                "valueFrom": {"secretKeyRef": {"name": secret_name(member), "key": name}},
            }
            for name in _entry_point_environment(member)
        ]
        volume = {"secretName": secret_name(member), "defaultMode": 0o444}
        pod["spec"]["volumes"].append({"name": FILES_VOLUME, "secret": volume})
        return pod

    def pod_metadata(self, member: Member, owners: list[dict[str, Any]]) -> dict[str, Any]:
        metadata = self._metadata(member.name, member, member.settings["pod"]["metadata"], owners)
        metadata["labels"][_labels.MEMBER] = member.name
        return metadata

    def secret(self, launch: Launch, owners: list[dict[str, Any]]) -> dict[str, Any]:
        """Return the Secret with a member's files. A group shares one, unless it is of guests."""
        member, files = launch.member, dict(launch.shape.files)
        if packages := member.settings["pip_packages"]:
            files[REQUIREMENTS_FILE] = "\n".join(packages).encode()
        files |= {name: text.encode() for name, text in _entry_point_environment(member).items()}
        return {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": self._metadata(secret_name(member), member, {}, owners),
            "immutable": True,
            "data": {name: base64.b64encode(content).decode() for name, content in files.items()},
        }

    def _metadata(
        self, name: str, member: Member, own: Mapping[str, Any], owners: list[dict[str, Any]]
    ) -> dict[str, Any]:
        marks = _labels.labels(self.gateway, member)
        user = {_labels.USER: member.owner}
        return {
            "name": name,
            "labels": {**self.common_labels, **own.get("labels", {}), **marks},
            "annotations": {**self.common_annotations, **own.get("annotations", {}), **user},
            "ownerReferences": owners,
        }


def _entry_point_environment(member: Member) -> dict[str, str]:
    """The settings of a cluster that the first release made have none."""
    return dict(member.settings.get("entry_point_environment", {}))


def secret_name(member: Member) -> str:
    if member.is_guest:
        return member.name
    return (
        f"{member.cluster}-workers-{member.group}"
        if member.group
        else f"{member.cluster}-scheduler"
    )


def owned_by(pod: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Kubernetes deletes what has these references once the pod is gone, with or without us."""
    metadata = pod["metadata"]
    return [{"apiVersion": "v1", "kind": "Pod", "name": metadata["name"], "uid": metadata["uid"]}]
