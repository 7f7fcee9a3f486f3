"""Making a `Gateway` or a `GatewayCluster`. They share this module because each makes the other.

Their other methods are in their base classes.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Literal, Self, TypedDict, Unpack, overload

from .. import _settings
from .._api import Api
from .._auth import GatewayAuth
from .._clusters.request import WorkerGroups, create_request
from .._modes import Asynchronous, Blocking, ModeT
from .._software import PyFiles, SoftwareChoice, SoftwareSource
from .account_methods import AccountMethods
from .build_methods import BuildMethods
from .cluster_handle import ClusterHandle
from .cluster_methods import ClusterMethods
from .job_methods import JobMethods
from .schedule_methods import ScheduleMethods
from .site_methods import SiteMethods

if TYPE_CHECKING:
    from tornado.ioloop import IOLoop


class _Keywords(TypedDict, total=False):
    """The keyword-only arguments of `Gateway`, so that its overloads need not repeat them."""

    ca_file: str | os.PathLike[str] | None
    resumable: bool | None
    timeout: float | str | None
    retry_time: float | str | None
    start_timeout: float | str | None
    progress: bool | Callable[[str], object] | None


class Gateway(
    ClusterMethods[ModeT],
    JobMethods[ModeT],
    ScheduleMethods[ModeT],
    BuildMethods[ModeT],
    AccountMethods[ModeT],
    SiteMethods[ModeT],
):
    """A client of one gateway, through which you create and manage clusters and jobs.

    An argument that you leave out comes from Dask's `gateway.*` settings. Times are seconds, or
    text such as `"2 minutes"`. The constructor sends no request. Any method that sends one can
    raise `GatewayAuthError`, `GatewayConnectionError` or `GatewayServerError`.

    Args:
        address: The gateway's URL. By default a gateway that you run on this machine, or else
            the one that you last logged in to with `gateway login`.
        proxy_address: Where scheduler traffic goes if it is not resumable, as a port or
            `host:port`. By default the host and port of `address`.
        public_address: The root of dashboard links. By default `address`.
        auth: How to log in: a `GatewayAuth`, the dotted name of such a class, or `"basic"`,
            `"jupyterhub"`, `"kerberos"` or `"token"`. By default `$CLUSTER_GATEWAY_TOKEN`, or the
            token that `gateway login` saved, or else `"basic"`.
        asynchronous: Whether methods return coroutines instead of blocking. The gateway's
            clusters and jobs do the same.
        loop: The event loop for the Dask clients of this gateway's clusters.
        ca_file: A file of certificates to trust for HTTPS, instead of the system's.
        resumable: Whether scheduler traffic uses a WebSocket that resumes after a break, as it
            does by default, or a plain TLS connection.
        timeout: The time limit for one request. By default 60 seconds.
        retry_time: How long to retry while the gateway is restarting or unreachable. By default
            60 seconds, but at most 2 until it has answered once.
        start_timeout: How long to wait for a cluster to start. By default the gateway decides.
        progress: Whether to print what a wait is waiting for, or a function to call with that
            text. By default waits of over 3 seconds are reported in a terminal or notebook.

    Attributes:
        address: The gateway's URL.
        proxy_address: Where scheduler traffic goes if it is not resumable.
        auth: The `GatewayAuth` in use.

    Raises:
        GatewayRequestError: There is no address, or an argument or a setting is not valid.
    """

    @overload
    def __init__(
        self: Gateway[Blocking],
        address: str | None = None,
        proxy_address: str | int | None = None,
        public_address: str | None = None,
        auth: GatewayAuth | str | None = None,
        asynchronous: Literal[False] = False,
        loop: IOLoop | None = None,
        **keywords: Unpack[_Keywords],
    ) -> None: ...

    @overload
    def __init__(
        self: Gateway[Asynchronous],
        address: str | None = None,
        proxy_address: str | int | None = None,
        public_address: str | None = None,
        auth: GatewayAuth | str | None = None,
        asynchronous: Literal[True] = ...,
        loop: IOLoop | None = None,
        **keywords: Unpack[_Keywords],
    ) -> None: ...

    @overload
    def __init__(
        self,
        address: str | None = None,
        proxy_address: str | int | None = None,
        public_address: str | None = None,
        auth: GatewayAuth | str | None = None,
        asynchronous: bool = False,
        loop: IOLoop | None = None,
        **keywords: Unpack[_Keywords],
    ) -> None: ...

    def __init__(
        self,
        address: str | None = None,
        proxy_address: str | int | None = None,
        public_address: str | None = None,
        auth: GatewayAuth | str | None = None,
        asynchronous: bool = False,
        loop: IOLoop | None = None,
        *,
        ca_file: str | os.PathLike[str] | None = None,
        resumable: bool | None = None,
        timeout: float | str | None = None,
        retry_time: float | str | None = None,
        start_timeout: float | str | None = None,
        progress: bool | Callable[[str], object] | None = None,
    ) -> None:
        settings = _settings.resolve(
            address,
            proxy_address,
            public_address,
            auth,
            ca_file=ca_file,
            resumable=resumable,
            timeout=timeout,
            retry_time=retry_time,
            start_timeout=start_timeout,
            progress=progress,
        )
        self.address = settings.address
        self.proxy_address = settings.proxy_address
        self.auth = settings.auth
        super().__init__(Api(settings), asynchronous)
        self._loop = loop

    def new_cluster(
        self,
        cluster_options: Mapping[str, Any] | None = None,
        shutdown_on_close: bool = True,
        *,
        n_workers: int = 0,
        worker_groups: WorkerGroups | None = None,
        software: SoftwareSource | None = None,
        py_files: PyFiles | None = None,
        **kwargs: Any,
    ) -> GatewayCluster[ModeT]:
        """Create a cluster, and wait for its scheduler but not for its workers.

        Args:
            cluster_options: Values for the options that your admin offers, as a mapping or as
                `Options`. By default those of Dask's setting `gateway.cluster.options`.
            shutdown_on_close: Whether the cluster stops when you close it, when Python
                garbage-collects it, when this program exits, or some minutes after it is killed.
            n_workers: How many workers to start with.
            worker_groups: Kinds of workers by name, each with its own options and `n_workers`.
                A group's `backend` may differ from the cluster's, or be a list to fill in order.
            software: Packages that the cluster gets on top of the site's. `"sync"` stands for this
                process's Python, its packages and your own code. Or give a list of requirements,
                the path of a `requirements.txt`, `environment.yml`, `pyproject.toml` or lock
                file, or the name of an environment that the admin offers.
            py_files: Modules, directories or zip files that the cluster can import.
            **kwargs: Single cluster options, which override `cluster_options`. Also
                `engine="spark"` for a Spark cluster, which takes its settings as `spark_conf`,
                `secrets`, `secret_files` and `tags` as for `submit_job`, and `wait_in_line=True` to
                wait until a quota has room for the cluster with all its workers.

        Returns:
            The running cluster. If the gateway is asynchronous, nothing is created until you
            await the cluster or enter it with `async with`.

        Raises:
            GatewayRequestError: An option is unknown, or its value is not allowed, or the
                software's files cannot be read.
            QuotaError: The cluster does not fit a quota, or its backend is being drained.
            GatewayClusterError: The cluster failed to start, its software could not be built, or
                it was stopped meanwhile.
            GatewayTimeoutError: The cluster did not start within `start_timeout`.
        """
        choice = SoftwareChoice.of_keywords(software, py_files)
        request = create_request(cluster_options, kwargs, n_workers, worker_groups, choice)
        return GatewayCluster._opened(self, request, shutdown_on_close)

    def get_or_create(
        self,
        alias: str,
        cluster_options: Mapping[str, Any] | None = None,
        shutdown_on_close: bool = False,
        *,
        n_workers: int = 0,
        worker_groups: WorkerGroups | None = None,
        software: SoftwareSource | None = None,
        py_files: PyFiles | None = None,
        **kwargs: Any,
    ) -> GatewayCluster[ModeT]:
        """Connect to your cluster of this alias, and create it first if there is none.

        Programs that ask at the same time get the same cluster. A cluster that exists keeps its
        size and options, and options that differ give a `GatewayWarning`.

        Args:
            alias: A name of your choice. Letter case does not count.
            cluster_options: As for `new_cluster`.
            shutdown_on_close: As for `new_cluster`, but off by default.
            n_workers: How many workers a new cluster starts with.
            worker_groups: As for `new_cluster`.
            software: As for `new_cluster`.
            py_files: As for `new_cluster`.
            **kwargs: Single cluster options, as for `new_cluster`.

        Returns:
            The running cluster. If the gateway is asynchronous, await it or use `async with`.

        Raises:
            GatewayRequestError: The alias is not valid.
            GatewayError: Any error of `new_cluster`.
        """
        choice = SoftwareChoice.of_keywords(software, py_files)
        request = create_request(cluster_options, kwargs, n_workers, worker_groups, choice)
        return GatewayCluster._opened(self, request | {"alias": alias}, shutdown_on_close)

    def connect(self, cluster_name: str, shutdown_on_close: bool = False) -> GatewayCluster[ModeT]:
        """Connect to a cluster that exists, and wait for its scheduler if it is still starting.

        Args:
            cluster_name: The name or alias of your cluster, or the name of one shared with you.
            shutdown_on_close: As for `new_cluster`, but off by default.

        Returns:
            The running cluster. If the gateway is asynchronous, await it or use `async with`.

        Raises:
            ClusterNotFoundError: There is no such cluster.
            GatewayClusterError: The cluster has ended, or failed to start.
            GatewayTimeoutError: The cluster did not start within `start_timeout`.
        """
        return GatewayCluster._opened(self, str(cluster_name), shutdown_on_close)

    def __repr__(self) -> str:
        return f"Gateway<{self.address}>"


class GatewayCluster(ClusterHandle[ModeT]):
    """A cluster on a gateway. Get one from `Gateway.new_cluster`, or create one with this class.

    The constructor makes a `Gateway` and then does what its `new_cluster` does, with the
    arguments and errors of both. Other keywords are cluster options, so `ca_file` and the
    timeouts can come only from Dask's settings. Leaving a `with` block closes the cluster.

    With `asynchronous=True`, await the cluster or enter it with `async with` to start it.

    Attributes:
        gateway: The `Gateway` through which the cluster is reached.
    """

    gateway: Gateway[ModeT]

    @overload
    def __init__(
        self: GatewayCluster[Blocking],
        address: str | None = None,
        proxy_address: str | int | None = None,
        public_address: str | None = None,
        auth: GatewayAuth | str | None = None,
        cluster_options: Mapping[str, Any] | None = None,
        shutdown_on_close: bool = True,
        asynchronous: Literal[False] = False,
        loop: IOLoop | None = None,
        *,
        n_workers: int = 0,
        worker_groups: WorkerGroups | None = None,
        software: SoftwareSource | None = None,
        py_files: PyFiles | None = None,
        **kwargs: Any,
    ) -> None: ...

    @overload
    def __init__(
        self: GatewayCluster[Asynchronous],
        address: str | None = None,
        proxy_address: str | int | None = None,
        public_address: str | None = None,
        auth: GatewayAuth | str | None = None,
        cluster_options: Mapping[str, Any] | None = None,
        shutdown_on_close: bool = True,
        asynchronous: Literal[True] = ...,
        loop: IOLoop | None = None,
        *,
        n_workers: int = 0,
        worker_groups: WorkerGroups | None = None,
        software: SoftwareSource | None = None,
        py_files: PyFiles | None = None,
        **kwargs: Any,
    ) -> None: ...

    @overload
    def __init__(
        self,
        address: str | None = None,
        proxy_address: str | int | None = None,
        public_address: str | None = None,
        auth: GatewayAuth | str | None = None,
        cluster_options: Mapping[str, Any] | None = None,
        shutdown_on_close: bool = True,
        asynchronous: bool = False,
        loop: IOLoop | None = None,
        *,
        n_workers: int = 0,
        worker_groups: WorkerGroups | None = None,
        software: SoftwareSource | None = None,
        py_files: PyFiles | None = None,
        **kwargs: Any,
    ) -> None: ...

    def __init__(
        self,
        address: str | None = None,
        proxy_address: str | int | None = None,
        public_address: str | None = None,
        auth: GatewayAuth | str | None = None,
        cluster_options: Mapping[str, Any] | None = None,
        shutdown_on_close: bool = True,
        asynchronous: bool = False,
        loop: IOLoop | None = None,
        *,
        n_workers: int = 0,
        worker_groups: WorkerGroups | None = None,
        software: SoftwareSource | None = None,
        py_files: PyFiles | None = None,
        **kwargs: Any,
    ) -> None:
        gateway = Gateway(address, proxy_address, public_address, auth, asynchronous, loop)
        choice = SoftwareChoice.of_keywords(software, py_files)
        request = create_request(cluster_options, kwargs, n_workers, worker_groups, choice)
        self._open(gateway, request, shutdown_on_close)

    @classmethod
    def from_name(
        cls,
        cluster_name: str,
        shutdown_on_close: bool = False,
        address: str | None = None,
        proxy_address: str | int | None = None,
        public_address: str | None = None,
        auth: GatewayAuth | str | None = None,
        asynchronous: bool = False,
        loop: IOLoop | None = None,
    ) -> Self:
        """Make a `Gateway` and connect to a cluster that exists.

        A type checker learns the result's mode only from the class, as in
        `GatewayCluster[Blocking].from_name(name)`.

        Args:
            cluster_name: The name or alias of your cluster, or the name of one shared with you.
            shutdown_on_close: As for `Gateway.new_cluster`, but off by default.
            address: As for `Gateway`.
            proxy_address: As for `Gateway`.
            public_address: As for `Gateway`.
            auth: As for `Gateway`.
            asynchronous: Whether the cluster's methods return coroutines instead of blocking.
            loop: As for `Gateway`.

        Returns:
            The running cluster. With `asynchronous=True`, await it or use `async with`.

        Raises:
            GatewayError: Any error of `Gateway` or of its `connect`.
        """
        gateway = Gateway(address, proxy_address, public_address, auth, asynchronous, loop)
        return cls._opened(gateway, str(cluster_name), shutdown_on_close)
