"""A cluster of Dask's `distributed`. Its agent is a preload script of the scheduler."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .._errors import Invalid
from .._model import ApiAddress, Cluster, ClusterSpec, MemberSpec
from .._units import format_size
from ..backends import ClusterConfig, Shape, WarmUp
from .base import Engine
from .members import AGENT_SOURCES, HeadStart, Variables, link_files, member_files

_VARIABLES = Variables(
    defaults={
        "DASK_TEMPORARY_DIRECTORY": "{scratch}",
        # A worker's HTTP port cannot be turned off and has no login, so it serves nothing.
        "DASK_DISTRIBUTED__WORKER__HTTP__ROUTES": "[]",
    },
    overrides={
        "DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION": "True",
        "DASK_DISTRIBUTED__COMM__TLS__CA_FILE": "{files}/ca.pem",
        # Every role gets the certificate, so that a task can open a client of its own.
        **{
            f"DASK_DISTRIBUTED__COMM__TLS__{role}__{part}": f"{{files}}/{part.lower()}.pem"
            for role in ("SCHEDULER", "WORKER", "CLIENT")
            for part in ("CERT", "KEY")
        },
    },
)

_RELAY_PRELOAD = "cluster_gateway_relay.py"
_TIME_TO_START = 300
# A worker takes no tasks above 80% of its memory, and has over 50 MiB with nothing but Dask loaded.
_LEAST_WORKER_MEMORY = 64 * 1024**2

_WARM_SCHEDULER = WarmUp("gateway_agent.warm.loading:scheduler", {"PYTHONUNBUFFERED": "1"})
# A nanny gives its worker these by default. A worker that gets others is a new Python.
_NANNYS_VARIABLES = {
    "PYTHONHASHSEED": "6640",
    "MALLOC_TRIM_THRESHOLD_": "65536",
    **{f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS")},
}
_WARM_WORKER = WarmUp(
    "gateway_agent.warm.loading:worker", {"PYTHONUNBUFFERED": "1", **_NANNYS_VARIABLES}
)
_HEAD_START_PRELOAD = "cluster_gateway_head_start.py"
_HEAD_START = HeadStart(
    arguments=["--preload", f"{{files}}/{_HEAD_START_PRELOAD}"], environment=_NANNYS_VARIABLES
)


class DaskEngine(Engine):
    name = "dask"
    title = "Dask"

    warm_ups = _WARM_SCHEDULER, _WARM_WORKER
    dashboard_page = "status"
    metrics_page = "metrics"
    serves_v1 = spans_backends = True
    requirements = "dask", "distributed"
    optional_requirements = ("bokeh",)

    def admit_cluster(
        self,
        spec: ClusterSpec,
        config: ClusterConfig,
        arguments: Mapping[str, Any],
        *,
        is_for_job: bool,
    ) -> ClusterSpec:
        for name, worker in spec.groups.items():
            where = f" in the group {spec.shown_name(name)!r}" if len(spec.chains) > 1 else ""
            self.require_room_for_itself(worker, where)
        return super().admit_cluster(spec, config, arguments, is_for_job=is_for_job)

    def require_room_for_itself(self, worker: MemberSpec, where: str = "") -> None:
        least = _LEAST_WORKER_MEMORY * worker.processes
        sets_own_limit = any("--memory-limit" in word for word in worker.extra_arguments)
        if worker.resources.memory < least and not sets_own_limit:
            shared = f" for {worker.processes} processes" if worker.processes > 1 else ""
            raise Invalid(
                f"worker_memory{where} is {format_size(worker.resources.memory)}, "
                f"but Dask itself needs {format_size(least)}{shared}."
            )

    def scheduler_shape(self, cluster: Cluster, api: ApiAddress) -> Shape:
        spec, identity = cluster.spec.scheduler, cluster.credentials.scheduler
        arguments = [
            *("--protocol", "tls"),
            *("--host", "{host}"),
            *("--port", "0"),
            # The agent opens the dashboard to the network once it is guarded, and loads Bokeh late.
            *("--dashboard-address", "127.0.0.1:0"),
            "--no-dashboard",
            *("--preload", "{files}/cluster_gateway_agent.py"),
        ]
        files = member_files(cluster, spec, identity, _VARIABLES, spec.command, arguments)
        files |= link_files(cluster, api)
        files["agent.zip"] = self.agent.archive
        files["cluster_gateway_agent.py"] = AGENT_SOURCES["dask/preload.py"]
        return Shape(spec.resources, files, "launcher.py", spec.settings, _WARM_SCHEDULER)

    def worker_shape(self, cluster: Cluster, group: str) -> Shape:
        spec = cluster.spec.groups[group]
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
        if orphan_timeout := cluster.spec.orphan_timeout:
            # This ends a worker that leaves its queue only after the scheduler has ended itself.
            arguments += ["--death-timeout", f"{orphan_timeout + _TIME_TO_START:.0f}"]
        if spec.processes > 1:
            arguments += ["--nworkers", str(spec.processes)]
        if spec.task_resources:
            amounts = (f"{name}={amount}" for name, amount in spec.task_resources.items())
            arguments += ["--resources", ",".join(amounts)]
        if spec.network:
            return _outside_shape(cluster, spec, arguments)
        files = _worker_files(cluster, spec, _VARIABLES, arguments)
        return Shape(spec.resources, files, "launcher.py", spec.settings, _WARM_WORKER)

    def connect_example(self, *, is_for_job: bool) -> str | None:
        return "client = {cluster}.get_client()"

    def driver_shape(self, run: Cluster, api: ApiAddress) -> Shape:
        identity, files = run.credentials.client, link_files(run, api)
        return self.agent.shape(run, None, identity, "job.driver", files, _VARIABLES)


def _worker_files(
    cluster: Cluster, spec: MemberSpec, variables: Variables, arguments: list[str]
) -> dict[str, bytes]:
    # Any other command may read its arguments, or may not pass them all on.
    ends_in_dask = [Path(word).name for word in spec.command[-2:]] == ["dask", "worker"]
    has_head_start = ends_in_dask and "--no-nanny" not in spec.extra_arguments
    files = member_files(
        cluster,
        spec,
        cluster.credentials.worker,
        variables,
        spec.command,
        arguments,
        spec.extra_arguments,
        _HEAD_START if has_head_start else None,
    )
    return files | {_HEAD_START_PRELOAD: AGENT_SOURCES["dask/head_start_preload.py"]}


def _outside_shape(cluster: Cluster, spec: MemberSpec, arguments: list[str]) -> Shape:
    """Return the shape of a worker that is outside its scheduler's network."""
    preload = f"{{files}}/{_RELAY_PRELOAD}"
    arguments = [*arguments, "--preload", preload]
    # dask-cuda's command has no such flag, but its nanny heeds the setting.
    if not any("cuda" in Path(word).name for word in spec.command):
        arguments += ["--preload-nanny", preload]
    if not spec.command:  # A joined machine may have no Dask on its path.
        arguments = ["{python}", "-m", "dask", "worker", *arguments]
    variables = Variables(
        defaults={**_VARIABLES.defaults, "CLUSTER_GATEWAY_NETWORK": str(spec.network)},
        overrides={
            **_VARIABLES.overrides,
            "CLUSTER_GATEWAY_SCHEDULER_MEMBER": cluster.primary_id.name,
            "DASK_DISTRIBUTED__NANNY__PRELOAD": repr([preload]),
        },
    )
    files = _worker_files(cluster, spec, variables, arguments)
    files[_RELAY_PRELOAD] = AGENT_SOURCES["dask/relay_preload.py"]
    return Shape(spec.resources, files, "launcher.py", spec.settings)
