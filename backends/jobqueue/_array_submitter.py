"""Stages the directories of many workers, and submits them as one job array."""

import asyncio
import logging
import shlex
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace

from gateway_server.backends import Handle, Launch

from .._directories import directory_name
from ._arrays import ArrayForm
from ._commands import error_text
from ._owner_commands import OwnerCommands, directory_path
from ._submit_host import SubmitHost

# This leaves some of an owner's commands to their stops and checks.
_STAGED_AT_ONCE = 4


@dataclass(frozen=True, slots=True)
class ArraySubmitter:
    form: ArrayForm
    as_owner: OwnerCommands
    options: Callable[[Launch, str], list[str]]
    """It returns the header's options of a single job, given the name of its output file."""
    script: Callable[[Launch, list[str], str], str]
    """It returns a job's script, given those options and a shell expression for its directory."""
    contents: Callable[[Launch], Mapping[str, bytes]]
    """It returns the files of a member's directory."""

    async def submit(
        self, workers: Mapping[int, Launch], command: list[str], log: logging.Logger
    ) -> dict[int, Handle] | None:
        """Return each worker's handle by its number, or None if they must go singly."""
        _, first = min(workers.items())
        if (script := self._array_script(first, sorted(workers))) is None:
            return None
        host = await self.as_owner.host()
        await self._stage(host, workers.values())
        # The array is submitted from the parent of its workers' directories, since a stop may
        # remove any of those while other elements still wait.
        parent = await self.as_owner.directory(host, first.member, first.shape.settings["staging"])
        reply = await parent.run(self.as_owner.for_sudo(host, command), script)
        if reply["status"]:
            cause = error_text(reply["err"], reply["out"])
            log.info("The queue refused a job array, so its jobs go singly: %s", cause)
            return None
        return {number: {"version": 1, "job": None} for number in workers}

    def _array_script(self, first: Launch, numbers: list[int]) -> str | None:
        # The array is named like a worker with no number, and its elements add theirs.
        stem = replace(first.member, name=first.member.name.removesuffix(str(numbers[0])))
        output = f"{directory_name(stem)}{self.form.index_in_path}/queue.log"
        options = self.form.header(self.options(replace(first, member=stem), output), numbers)
        if options is None:
            return None
        path = directory_path(stem, first.shape.settings["staging"])
        return self.script(first, options, f'{shlex.quote(path)}"${self.form.index_variable}"')

    async def _stage(self, host: SubmitHost, workers: Iterable[Launch]) -> None:
        slots = asyncio.Semaphore(_STAGED_AT_ONCE)

        async def stage(launch: Launch) -> None:
            contents = self.contents(launch)
            async with slots:
                await (await self.as_owner.directory(host, launch.member)).stage(contents)

        # All must be over before an error is raised, or a stop could come before its directory.
        for failure in await asyncio.gather(*map(stage, workers), return_exceptions=True):
            if failure:
                raise failure
