"""How the gateway marks what is its own."""

import hashlib
import re

from gateway_server.backends import Member, Role

GATEWAY = "cluster-gateway/gateway"
CLUSTER = "cluster-gateway/cluster"
ROLE = "cluster-gateway/role"
USER = "cluster-gateway/user"


def labels(gateway: str, member: Member) -> dict[str, str]:
    return {
        "app.kubernetes.io/managed-by": "cluster-gateway",
        "app.kubernetes.io/component": f"dask-{member.role}",
        GATEWAY: gateway,
        CLUSTER: member.cluster,
        ROLE: member.role,
        USER: safe_name(member.owner),
    }


def member_of(metadata: dict[str, dict[str, str]]) -> Member:
    marks = metadata["labels"]
    role = Role.SCHEDULER if marks.get(ROLE) == Role.SCHEDULER else Role.WORKER
    settings = {"namespace": metadata["namespace"]}
    return Member(str(metadata["name"]), role, marks.get(CLUSTER, ""), settings=settings)


def safe_name(user: str) -> str:
    """Return a name that is fit for a label or a namespace, and that no other user has."""
    if len(user) <= 40 and re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", user):
        return user
    readable = "-".join(re.findall(r"[a-z0-9]+", user.lower()))[:22].strip("-") or "user"
    # No plain name has two hyphens in a row, so nobody can pick another's safe name.
    return f"{readable}--{hashlib.sha256(user.encode()).hexdigest()[:16]}"
