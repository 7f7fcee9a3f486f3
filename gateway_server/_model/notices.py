"""Says why a cluster's work waits, and what its user can do about that."""

import itertools
from collections.abc import Mapping

from .._text import counted
from .._units import format_size
from .members import STARTING_PHASES
from .records import Cluster, Group
from .work import Notice, Stall

# A large group may have thousands of starting workers, and this runs at each of its changes.
_STARTING_LOOKED_AT = 20

RECALL = Notice(
    "recall",
    "Some workers run on another group's quota, which that group now needs. They will soon finish "
    "their tasks, hand over their results and leave. Others come when there is room.",
)


def current_notices(cluster: Cluster) -> list[Notice]:
    """Return what the cluster's users should hear: a coming stop, and then why work waits."""
    work = cluster.work
    if cluster.stop_reason:
        return []
    notices = [work.coming_stop] if work.coming_stop else []
    if any(group.recall == "announced" for group in cluster.groups.values()):
        notices.append(RECALL)
    stalls = work.stalls if cluster.agent_link and work.link == cluster.agent_link else ()
    for stall in sorted(stalls, key=lambda one: bool(one.resources)):
        if why := _explained(cluster, stall):
            notices.append(Notice(why.code, f"Work is waiting. {why.message}"))
    return [*notices, work.budget] if work.budget else notices


def memory_advice(cluster: Cluster) -> str:
    """Say how to get larger workers, naming only an option that this cluster was offered."""
    names = [name for name in cluster.options if "mem" in name.lower()]
    names = [name for name in names if not name.startswith(("scheduler", "driver"))]
    if names:
        name = "worker_memory" if "worker_memory" in names else names[0]
        return f"Create the cluster with a larger {name}, or use smaller chunks."
    if cluster.options:
        return (
            "Use smaller chunks, or larger workers if gateway.cluster_options() offers them. "
            "Otherwise ask your admin for a larger worker_memory."
        )
    return "Use smaller chunks, or ask your admin for a larger worker_memory."


def _explained(cluster: Cluster, stall: Stall) -> Notice | None:
    if stall.kind == "paused":
        return _paused(cluster)
    if stall.kind == "misplaced":
        return Notice(
            "no_such_worker",
            "Its tasks must run on workers or hosts that the cluster does not have. "
            "Leave out workers=, or pass allow_other_workers=True.",
        )
    able = [
        group
        for name, group in cluster.groups.items()
        if _covers(cluster.spec.groups[name].task_resources, stall.resources)
        if group.target or not cluster.spec.groups[name].is_joined
    ]
    if not able:
        return _no_resources(cluster, stall)
    if any(cluster.members.count_serving(group.name) for group in able):
        return None
    # A group that is meant to have workers says more than one that was left empty.
    group = min(able, key=lambda one: (not one.target, not one.requested, not one.maximum))
    return _without_workers(cluster, group, stall)


def _covers(offered: Mapping[str, float], needed: Mapping[str, float]) -> bool:
    return all(offered.get(name, 0) >= amount for name, amount in needed.items())


def _paused(cluster: Cluster) -> Notice:
    most = max(one.resources.memory // one.processes for one in cluster.spec.groups.values())
    return Notice(
        "workers_paused",
        f"All workers have paused, because their memory of up to {format_size(most)} is nearly "
        f"full of what they cannot spill to disk. {memory_advice(cluster)}",
    )


def _no_resources(cluster: Cluster, stall: Stall) -> Notice | None:
    # A worker's own arguments can give it resources too, which shows only once it has joined.
    has_none = not any(map(cluster.members.count_serving, cluster.groups))
    if has_none and any(cluster.members.count(name, STARTING_PHASES) for name in cluster.groups):
        return None
    setting = "worker_gpus" if "GPU" in stall.resources else "worker_resources"
    return Notice(
        "no_resources",
        f"Its tasks ask for {_amounts(stall.resources)}, which no worker of this cluster has. "
        f"Ask for less, or create a cluster whose {setting} provides that.",
    )


def _without_workers(cluster: Cluster, group: Group, stall: Stall) -> Notice | None:
    is_alone, name = len(cluster.spec.chains) == 1, cluster.spec.shown_name(group.name)
    whose = "The cluster" if is_alone else f"The group {name!r}"
    if stall.resources and not is_alone:
        whose += f", which has {_amounts(stall.resources)},"
    choice = "" if is_alone else f", group={name!r}"
    if group.target and (failure := group.problem or (group.failures and cluster.work.loss)):
        return Notice(
            "workers_failing",
            f"Workers fail: {failure.message} Once that is mended, call cluster.scale() to try "
            f"again at once. `gateway show {cluster.name}` has more.",
        )
    if group.limited and not group.target:
        return Notice(
            "limited",
            f"{whose} may not have a worker now. {group.limited} It grows once there is room; "
            "`gateway quota` shows what you hold.",
        )
    if group.is_in_line and not group.target:
        return Notice(
            "limited", f"{whose} waits in line for workers. `gateway line` shows its place."
        )
    if not (group.target or group.adaptive) and group.requested:
        return Notice(
            "limited",
            f"{whose} asked for {counted(group.requested, 'worker')}, but a quota, a budget, a cap "
            "or a drain left room for none. `gateway quota` shows what you hold. Make room, and "
            f"call cluster.scale({group.requested}{choice}) again. With wait_in_line=True, that "
            "waits for room.",
        )
    if not (group.target or (group.adaptive and group.maximum)):
        return Notice(
            "no_workers",
            f"{whose} has no workers, and none are asked for. "
            f"Call cluster.scale(2{choice}) or cluster.adapt(maximum=2{choice}).",
        )
    if not stall.is_long:
        return None
    starting = cluster.members.workers(group.name, STARTING_PHASES)
    waits = [one.waiting for one in itertools.islice(starting, _STARTING_LOOKED_AT) if one.waiting]
    why = f"The backend says: {min(waits)}" if waits else "They are still starting."
    return Notice("workers_starting", f"{whose} has no workers yet. {why} The work then goes on.")


def _amounts(resources: Mapping[str, float]) -> str:
    return ", ".join(f"{name}={amount:.15g}" for name, amount in resources.items())
