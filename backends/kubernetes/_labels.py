"""How the gateway marks what is its own."""

import hashlib
import re
from collections.abc import Mapping
from typing import Any

from gateway_server.backends import Handle, Member, Role

GATEWAY = "cluster-gateway/gateway"
CLUSTER = "cluster-gateway/cluster"
ROLE = "cluster-gateway/role"
USER = "cluster-gateway/user"
MEMBER = "cluster-gateway/member"
"""A pod that was a spare keeps that spare's name, so this label says which member a pod is."""
POOL = "cluster-gateway/pool"


def labels(gateway: str, member: Member) -> dict[str, str]:
    return {
        "app.kubernetes.io/managed-by": "cluster-gateway",
        "app.kubernetes.io/component": f"dask-{member.role}",
        GATEWAY: gateway,
        CLUSTER: member.cluster,
        ROLE: member.role,
        USER: safe_name(member.owner),
    }


def spare_labels(gateway: str, pool: str) -> dict[str, str]:
    return {
        "app.kubernetes.io/managed-by": "cluster-gateway",
        "app.kubernetes.io/component": "spare",
        GATEWAY: gateway,
        POOL: pool,
    }


def member_name(metadata: Mapping[str, Any]) -> str:
    return str(metadata.get("labels", {}).get(MEMBER) or metadata["name"])


def member_of(metadata: Mapping[str, Any]) -> Member:
    marks = metadata["labels"]
    role = Role.SCHEDULER if marks.get(ROLE) == Role.SCHEDULER else Role.WORKER
    settings = {"namespace": metadata["namespace"]}
    return Member(
        member_name(metadata),
        role,
        marks.get(CLUSTER, ""),
        settings=settings,
        handle=handle_of(metadata),
        is_guest=POOL in marks,
    )


def handle_of(metadata: Mapping[str, Any]) -> Handle:
    return {"version": 1, "uid": metadata["uid"], "pod": metadata["name"]}


def safe_name(user: str) -> str:
    """Return a name that is fit for a label or a namespace, and that no other user has."""
    if len(user) <= 40 and re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", user):
        return user
    readable = "-".join(re.findall(r"[a-z0-9]+", user.lower()))[:22].strip("-") or "user"
    # No plain name has two hyphens in a row, so nobody can pick another's safe name.
    return f"{readable}--{hashlib.sha256(user.encode()).hexdigest()[:16]}"
