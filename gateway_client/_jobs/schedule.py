"""`Schedule`, through which a program looks after one of a gateway's schedules."""

from __future__ import annotations

from datetime import date, datetime

from .._api import ApiClient
from .._api.schedules import ScheduleApi
from .._modes import HasMode, ModeT, blocking_or_async
from .._schedule_reports import ScheduleReport
from .job import Job
from .job_map import handle_for


class Schedule(HasMode[ModeT]):
    """A schedule on a gateway. Get one from `Gateway.create_schedule` or `Gateway.get_schedule`.

    It goes on without this program. Every method sends a request, and is awaited if the gateway is
    asynchronous. It raises `ScheduleNotFoundError` once the schedule has been deleted.

    Attributes:
        name: The schedule's name, which is unique among its owner's.
        owner: The name of the user who made it.
    """

    def __init__(self, gateway: ApiClient[ModeT], name: str, owner: str) -> None:
        self._gateway = gateway
        self.name = name
        self.owner = owner

    @property
    def _api(self) -> ScheduleApi:
        return self._gateway._api.schedules

    @blocking_or_async
    def report(self) -> ScheduleReport:
        """Fetch the schedule's present state.

        Returns:
            A new report, with the next five ticks and the history.
        """
        return self._gateway._run(self._api.get, self.name, self.owner)

    @blocking_or_async
    def pause(self, reason: str | None = None) -> ScheduleReport:
        """Have no more ticks, and drop those that wait for their turn. Its jobs go on.

        Args:
            reason: Why you pause it, for its owner to read.

        Returns:
            The new report.
        """
        return self._gateway._run(self._api.pause, self.name, self.owner, reason)

    @blocking_or_async
    def resume(self) -> ScheduleReport:
        """Go on with the next tick. To run the ticks of the pause too, use `backfill`.

        Returns:
            The new report.
        """
        return self._gateway._run(self._api.resume, self.name, self.owner)

    @blocking_or_async
    def run_now(self) -> Job[ModeT]:
        """Submit the schedule's job now, even if it is paused or an earlier run has not ended.

        Returns:
            The job.
        """

        async def run() -> Job[ModeT]:
            return handle_for(self._gateway, await self._api.run(self.name, self.owner))

        return self._gateway._run(run)

    @blocking_or_async
    def backfill(
        self, start: datetime | date | str, end: datetime | date | str | None = None
    ) -> ScheduleReport:
        """Run the past ticks of some time, oldest first. Those that have a job are left out.

        Args:
            start: A date or a time. Without an offset, it is in the schedule's time zone.
            end: The same, and included. A date stands for its whole day. By default now.

        Returns:
            The new report.

        Raises:
            GatewayRequestError: There is no tick in that time, or there are more than 1,000.
        """
        return self._gateway._run(self._api.backfill, self.name, self.owner, start, end)

    @blocking_or_async
    def delete(self) -> None:
        """Delete the schedule. Its jobs stay, and go on."""

        async def delete() -> None:
            await self._api.delete(self.name, self.owner)

        return self._gateway._run(delete)

    def __repr__(self) -> str:
        return f"Schedule<{self.name}>"
