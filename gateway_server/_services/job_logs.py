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
        """Return the last lines of the member, often the driver, that a failure blames."""
        if not (reason.failure and reason.member):
            return None
        cluster = await self._registry.clusters.find(reason.member.cluster)
        return await self._logs.evidence(reader, cluster, reason) if cluster else None

    async def read(
        self, reader: str, job: Job, attempt: int | None, lines: int | None, *, follow: bool
    ) -> AsyncIterator[bytes]:
        """Yield the output of `attempt`, or else of the latest and, with `follow`, of later ones.

        While there is no output, an empty chunk comes now and then.
        """
        if job.steps and not attempt:
            async for chunk in self._of_steps(reader, job, lines, follow):
                yield chunk
            return
        if attempt and attempt > len(job.attempts):
            raise Invalid(f"The job has had {counted(len(job.attempts), 'attempt')}.")
        number = attempt or len(job.attempts) or 1
        if follow or not job.attempts:
            # This sends the headers. Otherwise they wait, so that a failed read gets its status.
            yield b""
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

    async def _of_steps(
        self, reader: str, pipeline: Job, lines: int | None, follow: bool
    ) -> AsyncIterator[bytes]:
        yield b""
        for key in pipeline.after.values():
            if step := await self._registry.jobs.find(key):
                yield f"==> {step.id} <==\n".encode()
                async for chunk in self.read(reader, step, None, lines, follow=follow):
                    yield chunk

    async def _after_change(self, job: Job) -> Job:
        return await self._registry.jobs.wait_for(
            job.key, lambda seen: seen.revision > job.revision, _KEEP_ALIVE_PERIOD
        )

    async def _of_run(
        self, reader: str, name: str, lines: int | None, follow: bool
    ) -> AsyncIterator[bytes]:
        await self._registry.refresh()
        clusters = self._registry.clusters
        run = await clusters.get(name)
        while follow and not (run.running_at or run.ended_at):
            run = await clusters.wait_for(name, lambda seen: seen.running_at, _KEEP_ALIVE_PERIOD)
            yield b""
        if run.primary is None:
            yield b""
            return
        async for chunk in self._logs.read(reader, run, run.primary, lines, follow=follow):
            yield chunk
