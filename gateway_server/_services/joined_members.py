"""The edits that add a machine's workers to a cluster. Workers of one size form one group."""

import time
from dataclasses import asdict, dataclass, replace

from .._errors import Conflict
from .._model import (
    ARRIVED_PHASES,
    JOINED,
    STARTING_PHASES,
    Caps,
    Cluster,
    Group,
    JoinedHandle,
    JoinTicket,
    MemberId,
    MemberRecord,
    MemberRole,
    MemberSpec,
    Phase,
)
from .._text import counted
from ..backends import Resources
from .cluster_requests import MOST_GROUPS


@dataclass(frozen=True, slots=True)
class Machine:
    """What a machine offers."""

    attempt: str
    """It is random, so that a repeated request gets the same workers."""
    host: str
    workers: int
    each: Resources


def add_workers(
    cluster: Cluster, ticket: JoinTicket, machine: Machine, worker_limit: int
) -> list[MemberRecord]:
    group, now = _group_for(cluster, machine.each, worker_limit), time.time()
    _require_room(cluster, group, machine.workers)
    handle = JoinedHandle(ticket.id, machine.attempt)
    added = [_add_worker(cluster, group, machine.host, handle) for _ in range(machine.workers)]
    message = f"{machine.host} brings {counted(machine.workers, 'worker')}, by ticket {ticket.id}."
    cluster.note(now, "machine_joined", message, by=ticket.maker)
    return added


def add_successor(cluster: Cluster, retired: MemberRecord) -> MemberRecord:
    """Replace a worker that the cluster has retired, as for new software. It has one successor."""
    handle, group = JoinedHandle.of(retired), str(retired.group)
    if (name := handle.successor) is None:
        _require_room(cluster, group, 1)
        name = _add_worker(cluster, group, str(retired.host), JoinedHandle(handle.ticket)).name
        cluster.members.put(replace(handle, successor=name).on(retired))
    if (successor := cluster.members.get(name)) is None:
        raise Conflict("The worker's successor has ended too.")
    return successor


def _require_room(cluster: Cluster, group: str, workers: int) -> None:
    staying = (*STARTING_PHASES, *ARRIVED_PHASES)
    held = {
        name: max(one.target, cluster.members.count(name, staying))
        for name, one in cluster.groups.items()
    }
    if (room := cluster.spec.room(group, beside=held)).workers < workers:
        left = counted(max(room.workers, 0), "more worker")
        raise Conflict(f"The cluster has room for {left}. It is capped at {room.cap}.")


def _add_worker(cluster: Cluster, group: str, host: str, handle: JoinedHandle) -> MemberRecord:
    cluster.workers_named += 1
    new, now = MemberId.new(cluster.name, MemberRole.WORKER, cluster.workers_named), time.time()
    worker = MemberRecord(
        *(new.name, new.cluster, new.role, new.number, JOINED, group, now, Phase.STARTING, now),
        handle=asdict(handle),
        host=host,
        launched_at=now,
        asked_at=now,
    )
    cluster.members.put(worker)
    cluster.groups[group].target += 1
    return worker


def _group_for(cluster: Cluster, each: Resources, worker_limit: int) -> str:
    """Return the group for workers of this size, which may be an empty one or a new one."""
    specs = cluster.spec.groups
    joined = [name for name, spec in specs.items() if spec.is_joined]
    if fitting := [name for name in joined if specs[name].resources == each]:
        return fitting[0]
    empty = [name for name in joined if not cluster.members.count(name)]
    if not empty and len(joined) >= MOST_GROUPS:
        raise Conflict(
            f"The cluster's joined workers have {MOST_GROUPS} sizes already. "
            "Give these the cores and memory of others."
        )
    names = ("joined", *(f"joined-{number}" for number in range(2, 2 * MOST_GROUPS + 1)))
    name = next(iter(empty), None) or next(name for name in names if name not in specs)
    cluster.spec = replace(
        cluster.spec,
        groups=specs | {name: _member_spec(cluster, each)},
        guest_caps=cluster.spec.guest_caps | {JOINED: Caps(worker_limit)},
        max_all_workers=worker_limit,
    )
    cluster.groups.setdefault(name, Group(name))
    return name


def _member_spec(cluster: Cluster, each: Resources) -> MemberSpec:
    """It takes nothing from other members, whose settings may hold the admin's secrets."""
    given = cluster.options.get("environment")
    return MemberSpec(
        resources=each,
        threads=max(1, int(each.cores)),
        command=(),
        environment={str(k): str(v) for k, v in given.items()} if isinstance(given, dict) else {},
        settings={},
        task_resources={"GPU": float(each.gpus)} if each.gpus else {},
        backend=JOINED,
        network="joined",
    )
