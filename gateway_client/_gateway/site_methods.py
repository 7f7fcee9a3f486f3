"""The methods of `Gateway` for use, cost and running the site."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import date
from typing import Any

from .._api import ApiClient
from .._clusters.request import WorkerGroups, create_request, hourly_price
from .._modes import ModeT, blocking_or_async
from .._reports import from_json
from .._use_reports import Budget, UseReport, parse_use


class SiteMethods(ApiClient[ModeT]):
    @blocking_or_async
    def get_use(self, cluster_name: str) -> UseReport:
        """Fetch what a cluster's workers have really used over time, also after it has ended.

        Args:
            cluster_name: The cluster's name or alias.

        Returns:
            The report. If the gateway is asynchronous, await it.

        Raises:
            ClusterNotFoundError: There is no such cluster.
        """

        async def fetch() -> UseReport:
            return parse_use(await self._api.use(cluster_name))

        return self._run(fetch)

    @blocking_or_async
    def get_price(
        self,
        cluster_options: Mapping[str, Any] | None = None,
        *,
        n_workers: int = 0,
        worker_groups: WorkerGroups | None = None,
        **kwargs: Any,
    ) -> float | None:
        """Ask what an hour of a cluster would cost, without creating it.

        Args:
            cluster_options: As for `new_cluster`.
            n_workers: How many workers it would have.
            worker_groups: As for `new_cluster`. A group counts as on the first of its backends.
            **kwargs: Single cluster options, as for `new_cluster`.

        Returns:
            The amount, or None if the site has no prices. If the gateway is asynchronous, await it.

        Raises:
            GatewayRequestError: An option is unknown, or its value is not allowed.
        """
        request = create_request(cluster_options, kwargs, n_workers, worker_groups)

        async def fetch() -> float | None:
            return (await hourly_price(self._api, request))[0]

        return self._run(fetch)

    @blocking_or_async
    def budgets(self) -> list[Budget]:
        """Fetch the budgets that you can spend from or, for an admin, all.

        Returns:
            Each with this month's cost. If the gateway is asynchronous, await it.
        """

        async def fetch() -> list[Budget]:
            found = await self._api.call("GET", "/budgets")
            return [from_json(Budget, raw) for raw in found["items"]]

        return self._run(fetch)

    @blocking_or_async
    def usage(
        self,
        by: str = "user",
        *,
        since: date | str | None = None,
        until: date | str | None = None,
        user: str | None = None,
    ) -> list[dict[str, Any]]:
        """Fetch the hours that you have held, and their cost. An admin gets everybody's.

        Args:
            by: Any of `user`, `group`, `backend`, `day`, `week`, `month`, `year` and `tag:NAME`,
                separated by commas.
            since: The first day, in UTC. By default so that 30 days are covered.
            until: The last day. By default today.
            user: For admins: only this user's.

        Returns:
            Rows with what `by` names, `core_hours`, `memory_gib_hours`, `gpu_hours` and, if the
            site has prices, `cost`. If the gateway is asynchronous, await it.

        Raises:
            GatewayRequestError: `by` or a day is not valid.
        """
        days = {"since": since and str(since)[:10], "until": until and str(until)[:10]}

        async def fetch() -> list[dict[str, Any]]:
            found = await self._api.call("GET", "/usage", query={"by": by, "user": user, **days})
            return list(found["items"])

        return self._run(fetch)

    @blocking_or_async
    def overview(self, days: int = 7) -> dict[str, Any]:
        """For admins: fetch each backend's load, the clusters that waste most, and failures.

        Args:
            days: How far back waste and failures are counted.

        Returns:
            The reply of `GET /api/v2/overview`. If the gateway is asynchronous, await it.

        Raises:
            GatewayAuthError: You are not an admin.
        """

        async def fetch() -> dict[str, Any]:
            return await self._api.call("GET", "/overview", query={"days": days})

        return self._run(fetch)

    @blocking_or_async
    def reload_config(self) -> dict[str, Any]:
        """For admins: have every replica of the gateway read its config again.

        Returns:
            The reply of `POST /api/v2/config/reload`, which says what has changed, and what only a
            restart would. If the gateway is asynchronous, await it.

        Raises:
            GatewayRequestError: The config is bad, and so nothing was changed.
            GatewayAuthError: You are not an admin.
        """
        return self._run(self._api.call, "POST", "/config/reload")
