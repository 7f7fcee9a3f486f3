"""All that a backend, or a spare, is given to start one member."""

from .._model import ApiAddress, Cluster, MemberRecord, MemberRole
from ..backends import Launch, Shape
from .base import Engine
from .members import member_environment
from .tickets import with_ticket


def launch_of(cluster: Cluster, member: MemberRecord, shape: Shape) -> Launch:
    return Launch(cluster.reference(member), shape, member_environment(cluster, member))


def shape_of(engine: Engine, cluster: Cluster, member: MemberRecord, api: ApiAddress) -> Shape:
    match member.role:
        case MemberRole.SCHEDULER:
            shape = engine.scheduler_shape(cluster, api)
        case MemberRole.WORKER:
            shape = engine.worker_shape(cluster, str(member.group))
        case MemberRole.DRIVER if cluster.driver_of:
            shape = engine.driver_shape(cluster, api)
        case MemberRole.DRIVER:
            shape = engine.lone_driver_shape(cluster, api)
        case MemberRole.BUILDER:
            shape = engine.builder_shape(cluster, api)
    return with_ticket(shape, engine, cluster, api)


def worker_shapes(engine: Engine, cluster: Cluster, api: ApiAddress) -> dict[str, Shape]:
    """Return the shapes of the groups that are on the scheduler's backend."""
    return {
        name: with_ticket(engine.worker_shape(cluster, name), engine, cluster, api)
        for name in cluster.groups
        if cluster.backend_of(name) == cluster.backend
    }
