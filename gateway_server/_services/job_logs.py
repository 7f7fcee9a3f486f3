"""The output of a job's drivers."""

from collections.abc import AsyncIterator

from .._errors import Invalid
from .._model import Job, Reason
from .._registry import Registry
from .._text import counted
from .logs import Logs

_KEEP_ALIVE_PERIOD = 5


class JobLogs:
    def __init__(self, registry: Registry, logs: Logs) -> None:
        self._registry = registry
        self._logs = logs

    async def evidence(self, reader: str, reason: Reason) -> str | None:
        """The member that is to blame may be the driver, or one of the job's own cluster."""
        record = reason.member and await self._registry.find(reason.member.cluster)
        return await self._logs.evidence(reader, record, reason) if record else None

    async def read(
        self, reader: str, job: Job, attempt: int | None, lines: int | None, *, follow: bool
    ) -> AsyncIterator[bytes]:
        """By default the latest attempt and, to follow, later ones. Empty chunks while quiet."""
        if attempt and attempt > len(job.attempts):
            raise Invalid(f"The job has had {counted(len(job.attempts), 'attempt')}.")
        number = attempt or len(job.attempts) or 1
        if follow or not job.attempts:
            yield b""  # Otherwise the headers wait, so that a failure to read gets its status.
        while number <= len(job.attempts) or (follow and job.ended_at is None):
            if number > len(job.attempts):
                job = await self._after_change(job)
                yield b""
                continue
            async for chunk in self._of_run(reader, job.attempts[number - 1].run, lines, follow):
                yield chunk
            if attempt or not follow:
                return
            number, lines = number + 1, None

    async def _after_change(self, job: Job) -> Job:
        return await self._registry.jobs.wait_for(
            job.key, lambda seen: seen.revision > job.revision, _KEEP_ALIVE_PERIOD
        )

    async def _of_run(
        self, reader: str, name: str, lines: int | None, follow: bool
    ) -> AsyncIterator[bytes]:
        await self._registry.refresh()
        run = await self._registry.get(name)
        while follow and not (run.running_at or run.ended_at):
            run = await self._registry.wait_for(name, lambda r: r.running_at, _KEEP_ALIVE_PERIOD)
            yield b""
        if run.primary is None:
            yield b""
            return
        async for chunk in self._logs.read(reader, run, run.primary, lines, follow=follow):
            yield chunk
