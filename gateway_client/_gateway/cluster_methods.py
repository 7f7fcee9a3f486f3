"""The methods of `Gateway` that act on a cluster by its name, without connecting to it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Mapping
from typing import Any

from .. import _settings
from .._clusters.request import WorkerGroups, create_cluster, create_request
from .._errors import ClusterNotFoundError, GatewayClusterError, GatewayRequestError
from .._modes import ModeT, blocking_or_async
from .._options import Options
from .._reports import ClusterReport, ClusterStatus, Event
from .._software import PyFiles, SoftwareChoice, SoftwareSource
from .._transport.window import Since, Window
from .base import GatewayBase


class ClusterMethods(GatewayBase[ModeT]):
    """Where a method ignores `**kwargs`, it takes them because dask-gateway's method does."""

    @blocking_or_async
    def cluster_options(
        self, use_local_defaults: bool = True, *, backend: str | None = None, **kwargs: Any
    ) -> Options:
        """Fetch the options that you may choose for a new cluster.

        Args:
            use_local_defaults: Whether to apply your own defaults, from Dask's setting
                `gateway.cluster.options`.
            backend: The backend whose options you want. By default you get those of all together.
            **kwargs: Ignored.

        Returns:
            The options with their defaults, to edit and pass to `new_cluster`. If the gateway is
            asynchronous, await it.

        Raises:
            GatewayRequestError: The backend is unknown, or one of your own defaults is not valid.
        """
        defaults = _settings.default_options() if use_local_defaults else {}
        default_backend = defaults.pop("backend", None)

        async def fetch() -> Options:
            options = Options(await self._api.option_fields(backend or default_backend))
            try:
                options.update(defaults)
            except KeyError as error:
                raise GatewayRequestError(f"In gateway.cluster.options: {error.args[0]}") from None
            return options

        return self._run(fetch)

    @blocking_or_async
    def submit(
        self,
        cluster_options: Mapping[str, Any] | None = None,
        *,
        n_workers: int = 0,
        worker_groups: WorkerGroups | None = None,
        software: SoftwareSource | None = None,
        py_files: PyFiles | None = None,
        **kwargs: Any,
    ) -> str:
        """Create a cluster without waiting for it to start. It outlives this program.

        Args:
            cluster_options: As for `new_cluster`.
            n_workers: How many workers to start with.
            worker_groups: As for `new_cluster`.
            software: As for `new_cluster`.
            py_files: As for `new_cluster`.
            **kwargs: Single cluster options, as for `new_cluster`.

        Returns:
            The cluster's name, for `connect`. If the gateway is asynchronous, await it.

        Raises:
            GatewayRequestError: An option is unknown, or its value is not allowed.
            QuotaError: The cluster does not fit a quota, or its backend is being drained.
        """
        choice = SoftwareChoice.of_keywords(software, py_files)
        request = create_request(cluster_options, kwargs, n_workers, worker_groups, choice)

        async def create() -> str:
            return (await create_cluster(self._api, request)).name

        return self._run(create)

    @blocking_or_async
    def list_clusters(
        self,
        status: ClusterStatus | str | Iterable[ClusterStatus | str] | None = None,
        *,
        scope: str = "mine",
        owner: str | None = None,
        limit: int | None = None,
        since: Since | None = None,
        **kwargs: Any,
    ) -> list[ClusterReport]:
        """List clusters.

        Args:
            status: One status, several, or `"all"`. By default pending and running.
            scope: `"mine"`, `"shared"` for those that are shared with you or, for admins, `"all"`.
            owner: For admins: list this user's clusters.
            limit: List only this many, the newest.
            since: List only the clusters created from then on: a `datetime`, a `date`, how long
                ago as a `timedelta`, or text such as `"2027-01-31"`, `"yesterday"` or `"7d"`.
            **kwargs: Ignored.

        Returns:
            A report for each cluster, oldest first, without credentials. If the gateway is
            asynchronous, await it.

        Raises:
            GatewayRequestError: A status, the scope, `limit` or `since` is not valid.
            GatewayAuthError: You asked for other users' clusters and are not an admin.
        """
        statuses = [status] if isinstance(status, str | ClusterStatus) else status or []
        names = ",".join(getattr(one, "name", None) or str(one) for one in statuses)
        return self._run(
            self._api.list_clusters, names or None, scope, owner, Window.of(limit, since)
        )

    @blocking_or_async
    def get_cluster(self, cluster_name: str, **kwargs: Any) -> ClusterReport:
        """Fetch the report of one cluster, which may have ended.

        Args:
            cluster_name: The cluster's name or alias.
            **kwargs: Ignored.

        Returns:
            The report. It has credentials if the cluster is running and you may use it. If the
            gateway is asynchronous, await it.

        Raises:
            ClusterNotFoundError: There is no such cluster.
        """

        async def fetch() -> ClusterReport:
            report = await self._api.get(cluster_name)
            if "use" not in report._raw["rights"]:
                return report
            try:
                return await self._api.with_credentials(report)
            except GatewayClusterError:  # The cluster stopped between the two requests.
                return await self._api.get(report.name)

        return self._run(fetch)

    @blocking_or_async
    def stop_cluster(self, cluster_name: str, *, reason: str | None = None, **kwargs: Any) -> None:
        """Ask the gateway to stop a cluster, without waiting until it has.

        It is no error if the cluster has ended or is unknown. If the gateway is asynchronous,
        await the call.

        Args:
            cluster_name: The cluster's name or alias.
            reason: Why you stop it, for its owner to read.
            **kwargs: Ignored.

        Raises:
            GatewayAuthError: The cluster is another user's, and you are not an admin.
        """

        async def stop() -> None:
            with contextlib.suppress(ClusterNotFoundError):
                await self._api.stop(cluster_name, reason)

        return self._run(stop)

    @blocking_or_async
    def scale_cluster(
        self,
        cluster_name: str,
        n: int | None = None,
        *,
        cores: float | None = None,
        memory: int | str | None = None,
        group: str | None = None,
        wait_in_line: bool = False,
        **kwargs: Any,
    ) -> None:
        """Set a cluster's number of workers, as `GatewayCluster.scale` does.

        If the gateway is asynchronous, await the call.

        Args:
            cluster_name: The cluster's name or alias.
            n: The number of workers.
            cores: Instead of `n`: ask for enough workers to have this many cores together.
            memory: Instead of `n`: the same for memory, as bytes or text such as `"200 GB"`.
            group: The worker group to scale. By default the first.
            wait_in_line: Get the workers for which a quota has no room now as room comes free,
                instead of going without them.
            **kwargs: Ignored.

        Raises:
            ClusterNotFoundError: There is no such cluster.
            GatewayRequestError: The size is missing or not valid, or the group is unknown.
            GatewayClusterError: The cluster is stopping or has ended.
        """

        async def scale() -> None:
            await self._api.scale(cluster_name, n, cores, memory, group, wait_in_line=wait_in_line)

        return self._run(scale)

    @blocking_or_async
    def adapt_cluster(
        self,
        cluster_name: str,
        minimum: int | None = None,
        maximum: int | None = None,
        active: bool = True,
        *,
        group: str | None = None,
        **kwargs: Any,
    ) -> None:
        """Let a cluster's number of workers follow its load, as `GatewayCluster.adapt` does.

        If the gateway is asynchronous, await the call.

        Args:
            cluster_name: The cluster's name or alias.
            minimum: The fewest workers. By default 0.
            maximum: The most workers. By default as many as the admin allows.
            active: Pass False to stop adapting and keep the present number of workers.
            group: The worker group that adapts. By default the first.
            **kwargs: Ignored.

        Raises:
            ClusterNotFoundError: There is no such cluster.
            GatewayRequestError: `minimum` is above `maximum`, or the group is unknown.
            GatewayClusterError: The cluster is stopping or has ended.
        """

        async def adapt() -> None:
            await self._api.adapt(cluster_name, minimum, maximum, active, group)

        return self._run(adapt)

    @blocking_or_async
    def share_cluster(
        self,
        cluster_name: str,
        user: str | None = None,
        *,
        group: str | None = None,
        access: str = "view",
    ) -> None:
        """Share a cluster with a user or a group of users, as `GatewayCluster.share` does.

        Whoever may use a cluster can run code as you, and only stopping the cluster revokes the
        credentials that they have fetched. If the gateway is asynchronous, await the call.

        Args:
            cluster_name: The cluster's name or alias.
            user: The user to share it with.
            group: Instead of `user`: the group of users to share it with.
            access: `"view"` or `"use"`.

        Raises:
            ClusterNotFoundError: There is no such cluster.
            GatewayRequestError: You gave both `user` and `group` or neither, or an unknown access.
            GatewayClusterError: The cluster has ended, or has as many shares as it can have.
        """

        async def share() -> None:
            await self._api.share(cluster_name, user, group, access)

        return self._run(share)

    @blocking_or_async
    def unshare_cluster(
        self, cluster_name: str, user: str | None = None, *, group: str | None = None
    ) -> None:
        """Take a share back, as `GatewayCluster.unshare` does.

        If the gateway is asynchronous, await the call.

        Args:
            cluster_name: The cluster's name or alias.
            user: The user who loses access.
            group: Instead of `user`: the group of users that loses access.

        Raises:
            ClusterNotFoundError: There is no such cluster.
            GatewayRequestError: You gave both `user` and `group`, or neither.
        """

        async def unshare() -> None:
            await self._api.unshare(cluster_name, user, group)

        return self._run(unshare)

    @blocking_or_async
    def events(self, cluster_name: str) -> list[Event]:
        """Fetch the history of a cluster, which may have ended.

        Args:
            cluster_name: The cluster's name or alias.

        Returns:
            The events, oldest first. If the gateway is asynchronous, await it.

        Raises:
            ClusterNotFoundError: There is no such cluster.
        """
        return self._run(self._api.events, cluster_name)

    @blocking_or_async
    def get_logs(
        self,
        cluster_name: str,
        cluster: bool = True,
        scheduler: bool = True,
        workers: bool | Iterable[str] = True,
        *,
        tail: int | None = None,
    ) -> dict[str, str]:
        """Fetch the output of a cluster's scheduler and workers, also after they have ended.

        Args:
            cluster_name: The cluster's name or alias.
            cluster: Whether to include the cluster's events, as text.
            scheduler: Whether to include the scheduler's output.
            workers: Whether to include all workers' output, or the names of the workers to include.
            tail: Keep only this many of the last lines of each member's output.

        Returns:
            Text by name: `cluster`, `scheduler`, `worker-1` and so on. A notebook shows it as
            sections that unfold. If the gateway is asynchronous, await it.

        Raises:
            ClusterNotFoundError: There is no such cluster, or it has no worker that you named.
        """
        from distributed.utils import Log, Logs

        async def fetch() -> dict[str, str]:
            known = [member["name"] for member in await self._api.members(cluster_name)]
            wanted = [
                name for name in known if (scheduler if name == "scheduler" else workers is True)
            ]
            if not isinstance(workers, bool):
                wanted += [workers] if isinstance(workers, str) else workers
            texts = await self._api.logs(cluster_name, wanted, tail)
            if cluster:
                history = "\n".join(map(str, await self._api.events(cluster_name)))
                texts = {"cluster": history, **texts}
            return Logs({name: Log(text) for name, text in texts.items()})

        return self._run(fetch)
