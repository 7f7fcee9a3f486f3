"""The checks of a request for a map."""

from .._errors import Invalid
from .._model import MOST_ITEMS, ClusterSpec, Items, JobSpec, MapSpec, OwnCluster
from .cluster_requests import folded
from .job_requests import MapRequest

_USUAL_DRIVERS, _MOST_DRIVERS = 10, 200


def admit_map(asked: MapRequest, job: JobSpec, cluster: ClusterSpec) -> tuple[MapSpec, Items]:
    """A map counts as one job, so all that it holds at once is bound by one cluster's caps."""
    if [asked.items, asked.result_of, asked.count].count(None) != 2:
        raise Invalid("map takes one of items, result_of and count.")
    if asked.count is not None and job.program.kind != "callable":
        raise Invalid("map.count is for a callable, whose pickle is followed by that of its items.")
    count = asked.count if asked.items is None else len(asked.items)
    if count is not None and count > MOST_ITEMS:
        raise Invalid(f"A map has up to {MOST_ITEMS:,} items, not {count:,}. Put several in each.")
    most = min(_MOST_DRIVERS, _room_for_drivers(job, cluster))
    if asked.max_running and asked.max_running > most:
        raise Invalid(f"max_running is {asked.max_running}, but this map may run {most} at once.")
    items = Items(asked.max_running or min(_USUAL_DRIVERS, most), None)
    spec = MapSpec(asked.items, asked.result_of and folded(asked.result_of))
    return spec, items if count is None else items.counted(count)


def _room_for_drivers(job: JobSpec, caps: ClusterSpec) -> int:
    each, workers = job.needs, 1
    if isinstance(job.cluster, OwnCluster):
        workers = max(job.cluster.max_workers or 0, each.workers, 1)
    rooms = [caps.max_workers // workers]
    for name in ("cores", "memory", "gpus"):
        if (cap := getattr(caps, f"max_{name}")) is not None and getattr(each, name):
            rooms.append(int(round(cap / getattr(each, name), 3)))
    return max(min(rooms), 1)
