from collections.abc import Sequence

from .._model import ApiAddress, Cluster, ClusterSpec, MemberSpec
from ..backends import Shape, WarmUp
from .members import AGENT_SOURCES, link_settings, member_files

_AGENT = {
    name: source
    for name, source in AGENT_SOURCES.items()
    if "/" not in name and name not in ("__init__.py", "launcher.py")
}
_AGENT["cluster_gateway_agent.py"] = _AGENT.pop("preload.py")

_TIME_TO_START = 300

_WARM_SCHEDULER = WarmUp("gateway_agent.warm.loading:scheduler", {"PYTHONUNBUFFERED": "1"})
_WARM_WORKER = WarmUp(
    "gateway_agent.warm.loading:worker",
    {
        "PYTHONUNBUFFERED": "1",
        # What a nanny gives its worker by default. If it gives anything else, that starts cold.
        "PYTHONHASHSEED": "6640",
        "MALLOC_TRIM_THRESHOLD_": "65536",
        **{f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS")},
    },
)


class DaskEngine:
    warm_ups: Sequence[WarmUp] = (_WARM_SCHEDULER, _WARM_WORKER)
    extra_start_time = 0.0

    def check(self, spec: ClusterSpec, is_for_job: bool) -> None:
        pass

    def shape(self, cluster: Cluster, group: str | None, api: ApiAddress) -> Shape:
        spec = cluster.spec.member(group)
        if group is None:
            files, warm_up = _scheduler_files(cluster, spec, api), _WARM_SCHEDULER
        else:
            files, warm_up = _worker_files(cluster, spec), _WARM_WORKER
        return Shape(spec.resources, files, "launcher.py", spec.settings, warm_up)


def _scheduler_files(cluster: Cluster, spec: MemberSpec, api: ApiAddress) -> dict[str, bytes]:
    arguments = [
        *("--protocol", "tls"),
        *("--host", "{host}"),
        *("--port", "0"),
        # The agent opens it to the network once it is guarded, and adds Bokeh when it is wanted.
        *("--dashboard-address", "127.0.0.1:0"),
        "--no-dashboard",
        *("--preload", "{files}/cluster_gateway_agent.py"),
    ]
    own = member_files(cluster, spec, cluster.credentials.scheduler, spec.command, arguments)
    return own | _AGENT | {"agent.json": link_settings(cluster, api)}


def _worker_files(cluster: Cluster, spec: MemberSpec) -> dict[str, bytes]:
    arguments = [
        "tls://{scheduler}",
        *("--protocol", "tls"),
        *("--host", "{host}"),
        *("--name", "{member}"),
        *("--nthreads", "{cores}" if spec.threads_follow_cores else str(spec.threads)),
        *("--memory-limit", "{memory}"),
        *("--dashboard-address", "127.0.0.1:0"),
        "--no-dashboard",
    ]
    if cluster.spec.orphan_timeout:
        # For a worker that leaves its queue only after the scheduler has ended itself.
        arguments += ["--death-timeout", f"{cluster.spec.orphan_timeout + _TIME_TO_START:.0f}"]
    if spec.processes > 1:
        arguments += ["--nworkers", str(spec.processes)]
    if spec.task_resources:
        amounts = (f"{name}={amount}" for name, amount in spec.task_resources.items())
        arguments += ["--resources", ",".join(amounts)]
    identity = cluster.credentials.worker
    return member_files(cluster, spec, identity, spec.command, arguments, spec.extra_arguments)
