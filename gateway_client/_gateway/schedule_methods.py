"""The methods of `Gateway` that make and find schedules."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from .._api import ApiClient
from .._api.progress import Progress
from .._errors import GatewayRequestError
from .._jobs.request import is_yaml
from .._jobs.schedule import Schedule
from .._modes import ModeT, blocking_or_async
from .._schedule_reports import ScheduleReport, describe_next_ticks
from .job_arguments import JobArguments, Program
from .job_drafts import draft_of
from .job_methods import map_fields


class ScheduleMethods(ApiClient[ModeT]):
    @blocking_or_async
    def create_schedule(
        self,
        name: str,
        cron: str | None = None,
        program: Program | None = None,
        args: Iterable[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        *,
        timezone: str | None = None,
        overlap: str | None = None,
        missed: str | None = None,
        paused: bool | None = None,
        replace: bool = False,
        items: Iterable[Any] | None = None,
        max_running: int | None = None,
        **keywords: Any,
    ) -> Schedule[ModeT]:
        """Have the gateway submit a job at set times, its ticks. The next five are printed.

        Files and software are sent now, and each run gets them as they are now.

        Args:
            name: The schedule's name. Or, given alone, the path of a ScheduledSparkApplication.
            cron: Five fields, such as `"30 2 * * mon-fri"`, a word such as `"@daily"`, or a
                period as in `"@every 2h"`.
            program: As for `submit_job`. It finds its tick in `$CLUSTER_GATEWAY_TICK`.
            args: As for `submit_job`.
            kwargs: As for `submit_job`.
            timezone: That of `cron`, such as `"Europe/Berlin"`. By default UTC.
            overlap: What a tick does while an earlier run has not ended: `"skip"`, which is the
                default, `"wait"` for it, `"allow"` both to run, or `"replace"` it.
            missed: Which of the ticks run that were missed in an outage: the `"latest"`, which is
                the default, `"all"`, or with `"skip"` none.
            paused: Make it without letting it tick yet.
            replace: If you have another schedule of this name, change it. It keeps its history.
            items: Make each run a map over these, as for `map_jobs`.
            max_running: As for `map_jobs`.
            **keywords: Those of `submit_job`, but for `id`.

        Returns:
            The schedule. If the gateway is asynchronous, await it.

        Raises:
            GatewayRequestError: The cron text or the time zone is not valid, or you have another
                schedule of this name.
            QuotaError: You have as many schedules as one user may.
            GatewayError: Any error of `submit_job`.
        """
        own = {"cron": cron, "timezone": timezone, "overlap": overlap, "missed": missed}
        is_manifest = program is None and is_yaml(name)
        if program is None and not is_manifest:
            raise GatewayRequestError("A schedule needs a name, cron text and a program.")
        if max_running is not None and items is None:
            raise GatewayRequestError("max_running is for a map. Give items too.")
        keywords |= {"args": args, "kwargs": kwargs}
        map = None if items is None else map_fields(items, max_running)
        given = JobArguments.of(name if program is None else program, keywords, map=map)
        draft = draft_of(given)

        async def create() -> Schedule[ModeT]:
            await given.check_spelling(self._api, [*own, "paused", "replace", "items"])
            fields = {**own, "name": None if is_manifest else name, "paused": paused}
            body = with_schedule(await draft.body(self._api), fields | {"replace": replace})
            with draft.explaining_refusals():
                report = await self._api.schedules.create(body)
            wish = self._api.settings.progress
            Progress(True if wish is None else wish).show(describe_next_ticks(report))
            return Schedule(self, report.name, report.owner)

        return self._run(create)

    @blocking_or_async
    def get_schedule(self, name: str, *, owner: str | None = None) -> Schedule[ModeT]:
        """Find a schedule.

        Args:
            name: The schedule's name. Letter case does not count.
            owner: For admins: the user whose schedule it is.

        Returns:
            The schedule. If the gateway is asynchronous, await it.

        Raises:
            ScheduleNotFoundError: There is no such schedule.
        """

        async def fetch() -> Schedule[ModeT]:
            report = await self._api.schedules.get(name, owner)
            return Schedule(self, report.name, report.owner)

        return self._run(fetch)

    @blocking_or_async
    def list_schedules(
        self, *, scope: str = "mine", owner: str | None = None
    ) -> list[ScheduleReport]:
        """List schedules.

        Args:
            scope: `"mine"` or, for admins, `"all"`.
            owner: For admins: list this user's schedules.

        Returns:
            A report for each, by owner and name. If the gateway is asynchronous, await it.
        """
        return self._run(self._api.schedules.list, scope, owner)


def with_schedule(job: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the request for a schedule. What is `given` overrides what a manifest says."""
    body = dict(job)
    for fields in (body.pop("schedule", {}), given):
        body |= {name: value for name, value in fields.items() if value is not None}
    for policy in ("overlap", "missed"):
        if policy in body:
            body[policy] = str(body[policy]).strip().lower()
    if "timezone" in body:  # It may be a `ZoneInfo`.
        body["timezone"] = str(body["timezone"])
    return body
