"""The contract of an engine's part in the gateway."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, TypeAlias

from traitlets.config import Configurable

from .._errors import Invalid
from .._model import ApiAddress, Cluster, ClusterSpec, Job, MemberSpec, Program
from .._text import shown
from ..backends import ClusterConfig, Shape, WarmUp
from .members import AgentArchive, link_files

Parser: TypeAlias = Callable[[Any], Any]
"""Returns an argument's value as it is to be stored, in JSON's types.

For a bad value it raises a `ValueError` whose text follows the argument's name: "takes a number".
"""


class Engine(Configurable):
    """What the members of a cluster run, such as Dask or Spark.

    A subclass gives `name`, `title` and the two shapes. Its traits are the admin's settings, in the
    section of its class's name. One instance serves all clusters, and no method may block.

    The scheduler that it starts must run an agent, which speaks `gateway_agent.messages`. The
    agent's `scheduler` endpoint must demand mutual TLS with the cluster's certificates.
    """

    name: ClassVar[str]
    """What users, the admin's `engines` and stored records call it."""
    title: ClassVar[str]
    """Its name in a sentence."""
    agent_package: ClassVar[str | None] = None
    """The importable package of its agent, if that is not in `gateway_agent`.

    It travels to the cluster as one more sub-package of the agent, under the engine's name.
    """

    # Clusters

    cluster_arguments: ClassVar[Mapping[str, Parser]] = {}
    """What a user may give a new cluster of this engine, beside the admin's options."""
    takes_several_groups: ClassVar[bool] = True
    spans_backends: ClassVar[bool] = False
    """Whether its workers may be guests, in any network. Its agent then has a `relay` endpoint."""
    warm_ups: ClassVar[Sequence[WarmUp]] = ()
    """Every `warm_up` that its shapes name."""
    extra_start_time: ClassVar[float] = 0
    """The seconds that its members get on top of a backend's start timeouts."""
    dashboard_page: ClassVar[str] = ""
    """The page of its `dashboard` endpoint to which the dashboard link leads."""
    metrics_page: ClassVar[str | None] = None
    """The page of that endpoint which has Prometheus metrics."""
    serves_v1: ClassVar[bool] = False
    """Whether dask-gateway's client can use its clusters."""
    requirements: ClassVar[Sequence[str]] = ()
    """The Python packages that its members need, and that every build therefore has."""
    optional_requirements: ClassVar[Sequence[str]] = ()
    """Those that a build which brings its own Python has only if the site has them."""

    def admit_cluster(
        self,
        spec: ClusterSpec,
        config: ClusterConfig,
        arguments: Mapping[str, Any],
        *,
        is_for_job: bool,
    ) -> ClusterSpec:
        """Return the spec with the `engine_arguments` that the cluster keeps for life.

        `arguments` are the user's, parsed. Raise `Invalid` if such a cluster could never work.
        """
        return replace(spec, engine_arguments=dict(arguments))

    def require_room_for_itself(self, worker: MemberSpec, where: str = "") -> None:
        """Raise `Invalid` if such a worker is too small to run. `where` names its group."""

    def scheduler_shape(self, cluster: Cluster, api: ApiAddress) -> Shape:
        """Return what the scheduler runs. Its agent reaches the gateway at `api`."""
        raise NotImplementedError

    def worker_shape(self, cluster: Cluster, group: str) -> Shape:
        """Return what each worker of a group runs. It may be asked before the scheduler starts."""
        raise NotImplementedError

    def builder_shape(self, build: Cluster, api: ApiAddress) -> Shape:
        """Return what a builder runs, which is the same for all engines."""
        files = link_files(build, api)
        return self.agent.shape(build, None, build.credentials.client, "build.builder", files)

    def connect_example(self, *, is_for_job: bool) -> str | None:
        """Return the line of Python that starts work on `{cluster}`, or None if users cannot."""
        return None

    # Jobs

    job_arguments: ClassVar[Mapping[str, Parser]] = {}
    """What a user may give a job. One that only this engine takes also chooses the engine."""
    script_kinds: ClassVar[Mapping[str, str]] = {}
    """What it runs beside Python scripts and executables: words such as "a jar", by suffix."""
    python_package: ClassVar[str | None] = None
    """A script that imports this package, and has named no engine, gets a warning."""
    job_problems: ClassVar[Mapping[str, str]] = {}
    """The messages of the problems with which its drivers may end a job, by their codes."""

    def admit_program(
        self, program: Program, files: Collection[str], cluster: ClusterSpec, driver: MemberSpec
    ) -> Program:
        """Return the program as the job keeps it. Raise `Invalid` if it could never run.

        Its `engine_arguments` are the user's, parsed. `files` are the names of the job's files.
        """
        require_files(program.named_files, files)
        return program

    def driver_shape(self, run: Cluster, api: ApiAddress) -> Shape:
        """Return what a job's driver runs.

        The driver fetches its orders and the job's files itself, since few backends could carry
        them. It then asks the module `job` of the engine's agent how to run the program.
        """
        return self.lone_driver_shape(run, api)

    def lone_driver_shape(self, run: Cluster, api: ApiAddress) -> Shape:
        """Return what the driver of a job with no cluster runs. It is the same for all engines."""
        files = link_files(run, api)
        return self.agent.shape(run, None, run.credentials.client, "job.driver", files)

    def driver_orders(self, job: Job, cluster: Cluster, driver: MemberSpec) -> dict[str, Any]:
        """Return what to add to the orders of a driver that is about to run on `cluster`."""
        return {"engine_arguments": job.spec.program.engine_arguments}

    @property
    def agent(self) -> AgentArchive:
        """The agent that this engine's members get, from which to make their shapes."""
        return AgentArchive({self.name: self.agent_package} if self.agent_package else {})


def require_files(names: Iterable[str], files: Collection[str]) -> None:
    for name in names:
        if name not in files:
            raise Invalid(f"{shown(name)} is not among the job's files.")
