from __future__ import annotations

import asyncio
import contextlib
import functools
import os
from collections.abc import Callable, Coroutine, Generator, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self

from .. import _settings
from .._api import Api
from .._auth import GatewayAuth
from .._clusters.request import WorkerGroups, create_request
from .._errors import ClusterNotFoundError, GatewayClusterError, GatewayRequestError
from .._options import Options
from .._reports import ClusterReport, ClusterStatus, Quota, quota
from .._transport.background import background
from .._version import __version__
from .job_methods import GatewayJobs

if TYPE_CHECKING:
    from tornado.ioloop import IOLoop

    from .cluster_handle import GatewayCluster


class Gateway(GatewayJobs):
    """A client of one gateway. With `asynchronous=True`, await whatever a method returns.

    An argument that is left out comes from Dask's `gateway.*` settings. With no address at all,
    it finds a gateway that you run on this machine.

    address: the gateway's URL.
    proxy_address: where scheduler traffic goes if it is not resumable, as a port or `host:port`.
    public_address: the root of dashboard links, if not `address`.
    auth: a `GatewayAuth`, or `basic`, `jupyterhub`, `kerberos`, `token` or a class's dotted name.
        By default the token that `gateway login` saved, if there is one.
    loop: the event loop for Dask clients of this gateway's clusters.
    ca_file: certificates to trust for HTTPS, instead of the system's.
    resumable: whether scheduler traffic takes a WebSocket that resumes where it broke, as it
        does by default, or a plain TLS connection.
    timeout: the limit for one request.
    retry_time: how long to keep trying a gateway that is restarting or out of reach.
    start_timeout: how long to wait for a cluster. By default the gateway's own limit decides.
    progress: whether to print what a wait is waiting for, or a function to call with that text.
    """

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

    @property
    def asynchronous(self) -> bool:
        return self._asynchronous

    @property
    def loop(self) -> IOLoop:
        from tornado.ioloop import IOLoop

        async def current() -> IOLoop:
            return IOLoop.current()

        if self._loop is None:
            is_here = self._asynchronous or background().is_current
            self._loop = IOLoop.current() if is_here else background().submit(current()).result()
        return self._loop

    def sync(self, func: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Run an async function on `loop`. If this object is asynchronous, await the result."""
        if self._asynchronous:
            return func(*args, **kwargs)
        from distributed.utils import sync

        return sync(self.loop, func, *args, **kwargs)

    # Clusters to work with

    def new_cluster(
        self,
        cluster_options: Mapping[str, Any] | None = None,
        shutdown_on_close: bool = True,
        *,
        n_workers: int = 0,
        worker_groups: WorkerGroups | None = None,
        **kwargs: Any,
    ) -> GatewayCluster:
        """Create a cluster and wait for its scheduler. Other keywords are cluster options.

        `engine="spark"` makes it a Spark cluster, which also takes `spark_conf`.
        `worker_groups` names kinds of workers, each with options of its own and its `n_workers`.
        With `shutdown_on_close`, the cluster stops when it is closed or collected, when this
        program exits, and some minutes after this program is killed.
        """
        return self._attach(
            create_request(cluster_options, kwargs, n_workers, worker_groups), shutdown_on_close
        )

    def get_or_create(
        self,
        alias: str,
        cluster_options: Mapping[str, Any] | None = None,
        shutdown_on_close: bool = False,
        *,
        n_workers: int = 0,
        worker_groups: WorkerGroups | None = None,
        **kwargs: Any,
    ) -> GatewayCluster:
        """Connect to your cluster of this alias, creating it first if there is none.

        Programs that ask at the same time get the same cluster.
        """
        request = create_request(cluster_options, kwargs, n_workers, worker_groups) | {
            "alias": alias
        }
        return self._attach(request, shutdown_on_close)

    def connect(self, cluster_name: str, shutdown_on_close: bool = False) -> GatewayCluster:
        """Connect to one of your clusters by its name or alias, or to a shared one by its name."""
        return self._attach(str(cluster_name), shutdown_on_close)

    # Clusters by name. Their `**kwargs` exist because dask-gateway's do; they have no effect.

    def cluster_options(
        self, use_local_defaults: bool = True, *, backend: str | None = None, **kwargs: Any
    ) -> Any:
        """The `Options` that you may choose, on one backend or on all together."""
        defaults = _settings.default_options() if use_local_defaults else {}
        preset = defaults.pop("backend", None)

        async def fetch() -> Options:
            options = Options(await self._api.option_fields(backend or preset))
            try:
                options.update(defaults)
            except KeyError as error:
                raise GatewayRequestError(f"In gateway.cluster.options: {error.args[0]}") from None
            return options

        return self._run(fetch)

    def submit(
        self,
        cluster_options: Mapping[str, Any] | None = None,
        *,
        n_workers: int = 0,
        worker_groups: WorkerGroups | None = None,
        **kwargs: Any,
    ) -> Any:
        """Create a cluster and return its name at once. Other keywords are cluster options."""
        request = create_request(cluster_options, kwargs, n_workers, worker_groups)

        async def create() -> str:
            return (await self._api.create(request)).name

        return self._run(create)

    def list_clusters(
        self,
        status: ClusterStatus | str | Iterable[ClusterStatus | str] | None = None,
        *,
        scope: str = "mine",
        owner: str | None = None,
        **kwargs: Any,
    ) -> Any:
        """A `ClusterReport` for each of your clusters; by default the pending and running ones.

        With `scope="shared"`, those that are shared with you. Admins may pass `"all"`, or `owner`.
        """
        statuses = [status] if isinstance(status, str | ClusterStatus) else status or []
        names = ",".join(getattr(one, "name", None) or str(one) for one in statuses)
        return self._run(self._api.list_clusters, names or None, scope, owner)

    def get_cluster(self, cluster_name: str, **kwargs: Any) -> Any:
        """A `ClusterReport`, with credentials if the cluster runs, or the reason it ended."""

        async def fetch() -> ClusterReport:
            report = await self._api.get(cluster_name)
            may_use = "use" in report._raw["rights"]
            try:
                return await self._api.with_credentials(report) if may_use else report
            except GatewayClusterError:  # It has stopped in between.
                return await self._api.get(report.name)

        return self._run(fetch)

    def stop_cluster(self, cluster_name: str, *, reason: str | None = None, **kwargs: Any) -> Any:
        """Have a cluster stopped. One that has ended or is unknown is no error."""

        async def stop() -> None:
            with contextlib.suppress(ClusterNotFoundError):
                await self._api.stop(cluster_name, reason)

        return self._run(stop)

    def scale_cluster(
        self,
        cluster_name: str,
        n: int | None = None,
        *,
        cores: float | None = None,
        memory: int | str | None = None,
        group: str | None = None,
        **kwargs: Any,
    ) -> Any:
        """Ask for `n` workers, or enough for `cores` or `memory`, and stop adapting."""
        scale = functools.partial(self._api.scale, cores=cores, memory=memory, group=group)
        return self._run(_without_result(scale), cluster_name, n)

    def adapt_cluster(
        self,
        cluster_name: str,
        minimum: int | None = None,
        maximum: int | None = None,
        active: bool = True,
        *,
        group: str | None = None,
        **kwargs: Any,
    ) -> Any:
        """Let the number of workers follow the load, between bounds."""
        return self._run(
            _without_result(self._api.adapt), cluster_name, minimum, maximum, active, group
        )

    def share_cluster(
        self,
        cluster_name: str,
        user: str | None = None,
        *,
        group: str | None = None,
        access: str = "view",
    ) -> Any:
        """Let a user or a group `view` a cluster, or `use` it.

        Whoever may use it can run code as you, and only stopping it revokes their credentials.
        """
        return self._run(_without_result(self._api.share), cluster_name, user, group, access)

    def unshare_cluster(
        self, cluster_name: str, user: str | None = None, *, group: str | None = None
    ) -> Any:
        """Take a share back. Their requests, dashboard link and connections end at once."""
        return self._run(_without_result(self._api.unshare), cluster_name, user, group)

    def quotas(self) -> Any:
        """A `Quota` for each set of limits that binds you. Your own comes first."""

        async def fetch() -> list[Quota]:
            return [quota(raw) for raw in (await self._api.call("GET", "/quotas"))["items"]]

        return self._run(fetch)

    def revoke_tokens(self, owner: str) -> Any:
        """End all of a user's API tokens and console sessions, and return their ids.

        The tokens that they made for services end too. Only an admin may name another user.
        """

        async def revoke() -> list[str]:
            return [token["id"] for token in await self._api.revoke_tokens(owner)]

        return self._run(revoke)

    def events(self, cluster_name: str) -> Any:
        """A cluster's history as a list of `Event`, also after it has ended."""
        return self._run(self._api.events, cluster_name)

    def get_logs(
        self,
        cluster_name: str,
        cluster: bool = True,
        scheduler: bool = True,
        workers: bool | Iterable[str] = True,
        *,
        tail: int | None = None,
    ) -> Any:
        """Text by name: `cluster` (its events), `scheduler`, `worker-1` and so on."""
        from distributed.utils import Log, Logs

        async def fetch() -> Mapping[str, str]:
            known = [member["name"] for member in await self._api.members(cluster_name)]
            wanted = [
                name for name in known if (scheduler if name == "scheduler" else workers is True)
            ]
            if not isinstance(workers, bool):
                wanted += [workers] if isinstance(workers, str) else workers
            texts = await self._api.logs(cluster_name, wanted, tail)
            if cluster:
                texts = {
                    "cluster": "\n".join(map(str, await self._api.events(cluster_name))),
                    **texts,
                }
            return Logs({name: Log(text) for name, text in texts.items()})

        return self._run(fetch)

    def get_versions(self) -> Any:
        """The versions of the gateway and of this client."""

        async def fetch() -> dict[str, Any]:
            return {"server": await self._api.version(), "client": {"version": __version__}}

        return self._run(fetch)

    def close(self) -> Any:
        """Has no effect: connections are pooled for the whole process, and clusters stay open."""
        return asyncio.sleep(0) if self._asynchronous else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        pass

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        pass

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    def __repr__(self) -> str:
        return f"Gateway<{self.address}>"

    def _attach(self, target: str | Mapping[str, Any], shutdown_on_close: bool) -> GatewayCluster:
        from .cluster_handle import GatewayCluster

        return GatewayCluster._attached(self, target, shutdown_on_close)


def _without_result(
    work: Callable[..., Coroutine[Any, Any, Any]],
) -> Callable[..., Coroutine[Any, Any, None]]:
    async def run(*arguments: Any) -> None:
        await work(*arguments)

    return run
