import asyncio
import contextlib
import hashlib
import math
import os
import re
import shutil
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from traitlets import Integer, Type, default

from gateway_server.backends import (
    BackendContext,
    BackendError,
    ClusterConfig,
    Handle,
    Identity,
    Launch,
    LogChunk,
    Member,
    MemberBackend,
    Observation,
    PermanentError,
    Role,
    Settings,
    Shape,
    State,
    TemporaryError,
)
from gateway_server.models import User
from gateway_server.traits import Command, Duration

from .._accounts import Account
from .._directories import directory_name
from .._log_limit import LogLimit
from .._remote.directory import Completed, ExitRecord, RemoteDirectory
from .._remote.script import SCRIPT_NAME, directory_contents, member_script
from .._shared_poll import SharedPoll
from . import _status
from ._cluster_config import JobQueueClusterConfig
from ._jobs import Job, JobRequest

_TEMPORARY_FAILURE = re.compile(
    r"unable to contact|timed out|try again|temporar|cannot connect|connection refused"
    r"|not responding|is down|MaxSubmit|maximum number of jobs|would exceed",
    re.IGNORECASE,
)
_GRACE = 5
_COMMANDS_PER_USER = 6
# The seconds for a remote command that a check or a stop can do without.
_OPTIONAL_COMMAND_TIMEOUT = 10


class JobQueueBackend(MemberBackend):
    """These settings apply to every kind of batch queue. Jobs run as the user who asks.

    A subclass for another queue sets `kind`, `directive` and `default_commands`, and implements
    `header`, `parse_job_id`, `status_arguments` and `parse_jobs`. This class does the rest: it
    stages each member's directory, submits and cancels as the member's owner, and lists the jobs of
    all members with one command.
    """

    identity = Identity.REQUESTER
    directive: ClassVar[str]
    """What the lines of a job's header start with, such as `#SBATCH`."""
    default_commands: ClassVar[tuple[str, str, str]]
    """The programs that submit, cancel and list jobs, unless the admin names others."""
    reads_script_from_stdin: ClassVar[bool] = False
    """Whether the submit command takes the script as its input, and not as a file's name."""
    trial_option: ClassVar[str | None] = None
    """An option with which the submit command only says whether it would accept a job.

    If there is one, a cluster that the queue would refuse is refused as it is created.
    """

    cluster_config_class = Type(JobQueueClusterConfig, klass=ClusterConfig).tag(config=True)
    submit_command = Command(help="By default the queue's own, from the `PATH`.").tag(config=True)
    cancel_command = Command(help="The same for cancelling a job.").tag(config=True)
    status_command = Command(help="The same for listing jobs. It runs as the gateway.").tag(
        config=True
    )
    sudo_command = Command(
        ["sudo", "-n", "-H", "-u"], help="Followed by the user's name and `as_user_command`."
    ).tag(config=True)
    as_user_command = Command(
        help="The one program that sudo must allow. By default the gateway's `gateway-as-user`."
    ).tag(config=True)
    status_period = Duration(5, help="The queue is asked about jobs at most this often.").tag(
        config=True
    )
    retire_margin = Duration(
        "5 minutes",
        help="A worker hands over its work this long before its wall time, or halfway if later.",
    ).tag(config=True)
    max_log_size = LogLimit().tag(config=True)
    minimum_uid = Integer(
        1000, min=1, help="Accounts below this id are system accounts and cannot run clusters."
    ).tag(config=True)
    cluster_start_timeout = Duration(
        "60 minutes", help="Longer here, since the scheduler's job may wait in the queue."
    ).tag(config=True, positive=True)
    worker_start_timeout = Duration(
        "5 minutes", help="Longer here, since set-up lines and shared disks can be slow."
    ).tag(config=True, positive=True)

    _suffix = "preview"
    _is_set_up = False

    # What a kind of queue defines

    def header(self, job: JobRequest) -> list[str]:
        """Return the options of the job's header, one for each line and without `directive`.

        The job must get `job.name` as its name, since that is how it is found again. Pass users'
        text through `quoted`. Raise `PermanentError` for a request that the queue cannot express.
        """
        raise NotImplementedError

    def parse_job_id(self, output: str) -> str | None:
        """Return the job's id from the submit command's output, which may begin with a banner.

        Return None if there is none. The job is then found by its name alone.
        """
        raise NotImplementedError

    def status_arguments(self, name_suffix: str) -> list[str]:
        """Return the status command's arguments for listing the jobs whose names end thus.

        The list must have those of all users. It may have other jobs too, and ended ones.
        """
        raise NotImplementedError

    def parse_jobs(self, output: str) -> Iterable[Job]:
        """Return the jobs in the status command's output. This is called in a thread.

        Skip what cannot be read: other people's job names are in the output, and may be anything.
        """
        raise NotImplementedError

    # The contract

    async def setup(self, context: BackendContext) -> None:
        for name in ("submit_command", "cancel_command", "status_command"):
            program, *arguments = getattr(self, name)
            if not (path := shutil.which(program)):
                raise PermanentError(f"Its {name}, {program}, is not a program on the PATH.")
            setattr(self, name, [path, *arguments])  # sudo has a PATH of its own.
        self._suffix = hashlib.sha256(context.label.encode()).hexdigest()[:10]
        self._jobs = SharedPoll(self._list_jobs, self.status_period)
        self._exits: dict[str, Observation] = {}
        self._cancelled: set[str] = set()
        self._ambiguous_ids: set[str] = set()
        # Each user has their own, so that one whose home directory hangs holds up nobody else.
        self._command_slots = defaultdict[str, asyncio.Semaphore](
            lambda: asyncio.Semaphore(_COMMANDS_PER_USER)
        )
        self._is_set_up = True

    async def cleanup(self) -> None:
        self._jobs.close()

    async def validate(self, config: ClusterConfig, owner: User, role: Role) -> Settings:
        assert isinstance(config, JobQueueClusterConfig)
        staging = await self._staging(config, owner.name)
        settings = config._script_settings(role) | {
            "job": config.job_settings(role),
            "staging": staging,
        }
        member = Member(f"trial-{role}", role, "trial", owner.name, settings=settings)
        text = self.preview(Launch(member, Shape(config.resources(role), {}, "", settings), {}))
        if self.trial_option and self._is_set_up:
            command = [*self.submit_command, self.trial_option]
            with contextlib.suppress(TemporaryError):
                directory = await self._directory(member)
                _checked(await directory.run(command, stdin=text))
        return settings

    def preview(self, launch: Launch) -> str:
        member, resources, settings = launch.member, launch.shape.resources, launch.shape.settings
        request = JobRequest(
            name=self._job_name(member),
            role=member.role,
            cores=math.ceil(resources.cores),
            memory=math.ceil(resources.memory / 2**20),
            gpus=resources.gpus,
            walltime=settings["job"]["walltime"] or None,
            output="queue.log",
            settings=settings["job"],
        )
        options = [*self.header(request), *settings["job"]["directives"]]
        # The script is a login shell, which is where sites define `module`.
        header = ["#!/bin/bash -l", *(f"{self.directive} {option}" for option in options)]
        return member_script(launch, header, _directory_path(member, settings["staging"]))

    async def start_member(self, launch: Launch) -> Handle:
        script = self.preview(launch)
        contents = directory_contents(launch, script, _GRACE, self.max_log_size)
        directory = await self._directory(launch.member)
        if self.reads_script_from_stdin:
            reply = await directory.submit(contents, self.submit_command, stdin=script)
        else:
            reply = await directory.submit(contents, [*self.submit_command, SCRIPT_NAME], stdin="")
        # With no id, the job is still found by its name.
        return {"version": 1, "job": self.parse_job_id(_checked(reply))}

    async def stop_member(self, member: Member) -> None:
        jobs = self._active(member, self._jobs.latest or {}) or self._active(
            member, await self._jobs.fresh()
        )
        submitted = (member.handle or {}).get("job")
        if ids := [
            job.id for job in jobs if job.id == submitted or job.id not in self._ambiguous_ids
        ]:
            directory = await self._directory(member)
            reply = await directory.run([*self.cancel_command, *ids])
            # Most queues complain about a job that has just ended.
            if reply["status"] and self._active(member, await self._jobs.fresh()):
                raise TemporaryError(
                    f"The queue did not cancel the job: {_error_text(reply['err'], reply['out'])}"
                )
            self._cancelled.add(member.name)
        # The queue still delivers a job's output after its end, so the rest goes later.
        await self._remove(member, keys_only=bool(ids))

    async def check_members(self, members: Sequence[Member]) -> Mapping[str, Observation]:
        jobs = await self._jobs.fresh()
        seen = await asyncio.gather(*(self._observe(member, jobs) for member in members))
        return {member.name: one for member, one in zip(members, seen, strict=True)}

    async def read_log(self, member: Member, limit: int, cursor: str | None = None) -> LogChunk:
        directory = await self._directory(member)
        return await directory.read_log(limit, cursor)

    async def list_members(self) -> Sequence[Member]:
        found = []
        # A job's name is the only label that every queue keeps, and replicas of the first release
        # find jobs by this form of it. So the cluster and the role must be read from it.
        for name, jobs in (await self._jobs.fresh()).items():
            if match := re.fullmatch(r"cg-(([0-9a-z]+)-([a-z]+)(-\d+)?)-\w+", name):
                role = Role.WORKER if match[3] == "worker" else Role.SCHEDULER
                users = {job.user for job in jobs if job.state is not State.EXITED}
                found += [Member(match[1], role, match[2], user) for user in users]
        return found

    @default("submit_command")
    def _default_submit_command(self) -> str:
        return self.default_commands[0]

    @default("cancel_command")
    def _default_cancel_command(self) -> str:
        return self.default_commands[1]

    @default("status_command")
    def _default_status_command(self) -> str:
        return self.default_commands[2]

    @default("as_user_command")
    def _default_as_user_command(self) -> list[str]:
        return [str(Path(sys.executable).with_name("gateway-as-user"))]

    def _job_name(self, member: Member) -> str:
        return f"cg-{member.name}-{self._suffix}"

    def _own(self, member: Member, jobs: Mapping[str, list[Job]]) -> list[Job]:
        """Return the member's jobs. Anybody can give a job any name, so the user must match."""
        return [job for job in jobs.get(self._job_name(member), ()) if job.user == member.owner]

    def _active(self, member: Member, jobs: Mapping[str, list[Job]]) -> list[Job]:
        return [job for job in self._own(member, jobs) if job.state is not State.EXITED]

    async def _list_jobs(self) -> dict[str, list[Job]]:
        """Ask the queue for this backend's jobs. Returns them by name."""
        command = [*self.status_command, *self.status_arguments(self._suffix)]
        status, output, errors = await _run(command, b"", self.call_timeout)
        if status:
            cause = _error_text(errors.decode(errors="replace"))
            raise TemporaryError(f"The queue cannot be asked: {cause}")
        jobs = await asyncio.to_thread(
            lambda: list(self.parse_jobs(output.decode(errors="replace")))
        )
        # Other people's free text is in the output, and might pass for a row.
        self._ambiguous_ids = {
            id for id, rows in Counter(job.id for job in jobs).items() if rows > 1
        }
        by_name: dict[str, list[Job]] = {}
        for job in jobs:
            if job.name.endswith(f"-{self._suffix}") and re.fullmatch(r"\w[\w.@\[\]-]*", job.id):
                by_name.setdefault(job.name, []).append(job)
        return by_name

    async def _observe(self, member: Member, jobs: Mapping[str, list[Job]]) -> Observation:
        if active := self._active(member, jobs):
            job = max(active, key=lambda job: job.state is State.RUNNING)
            return _status.in_queue(job, self.retire_margin)
        if member.name in self._cancelled:
            await self._remove(member, keys_only=False)
            return Observation(State.ABSENT)
        if member.name in self._exits:
            return self._exits[member.name]
        last = next(reversed(self._own(member, jobs)), None)
        try:
            async with asyncio.timeout(_OPTIONAL_COMMAND_TIMEOUT):
                directory = await self._directory(member)
                record = await directory.read_exit()
        except (BackendError, TimeoutError):
            # The queue has said that the member has no job, so only the reason is unknown.
            record = ExitRecord(has_run=bool(last or member.handle), exit_status=None, queue_log="")
            return _status.ended(last, record)
        seen = _status.ended(last, record)
        if record["has_run"]:
            self._exits[member.name] = seen
        return seen

    async def _remove(self, member: Member, *, keys_only: bool) -> None:
        if not keys_only:
            self._cancelled.discard(member.name)
            self._exits.pop(member.name, None)
        try:
            async with asyncio.timeout(_OPTIONAL_COMMAND_TIMEOUT):
                directory = await self._directory(member)
                await directory.remove(keys_only=keys_only)
        except (BackendError, TimeoutError) as error:
            # Its keys die with the cluster, so this is no reason to keep that from ending.
            self.log.warning("Could not remove the directory of %s. %s", member.name, error)

    async def _directory(self, member: Member) -> RemoteDirectory:
        """Return the member's directory, in which commands run as its owner."""
        account = await self._account(member.owner)
        # A stray has no settings.
        staging = member.settings.get("staging") or await self._staging(
            self.cluster_config_class(config=self.config), member.owner
        )
        sudo = [] if account.uid == os.geteuid() else [*self.sudo_command, account.name]

        async def as_owner(request: bytes) -> tuple[bytes, bytes]:
            async with self._command_slots[account.name]:
                _, output, errors = await _run([*sudo, *self.as_user_command], request, None)
            return output, errors

        return RemoteDirectory(_directory_path(member, staging), as_owner, f"as {account.name}")

    async def _account(self, name: str) -> Account:
        return await asyncio.to_thread(Account.of, name, self.minimum_uid)

    async def _staging(self, config: ClusterConfig, owner: str) -> str:
        assert isinstance(config, JobQueueClusterConfig)
        account = await self._account(owner)
        path = re.sub(r"^~(?=/|$)", "{home}", config.staging_directory.strip())
        path = path.replace("{username}", account.name).replace("{home}", account.home)
        if not path.startswith("/"):
            raise PermanentError(f"staging_directory must be an absolute path, not {path!r}.")
        return path


def _directory_path(member: Member, staging: str) -> str:
    return f"{staging.rstrip('/')}/{directory_name(member)}"


async def _run(command: list[str], stdin: bytes, timeout: float | None) -> tuple[int, bytes, bytes]:
    pipe = asyncio.subprocess.PIPE
    try:
        process = await asyncio.create_subprocess_exec(
            *command, stdin=pipe, stdout=pipe, stderr=pipe, cwd="/", start_new_session=True
        )
    except OSError as error:
        raise TemporaryError(f"The gateway cannot run {command[0]}: {error.strerror}.") from None
    try:
        output, errors = await asyncio.wait_for(process.communicate(stdin), timeout)
    finally:
        with contextlib.suppress(OSError):
            process.kill()
    return await process.wait(), output, errors


def _checked(reply: Completed) -> str:
    if reply["status"] == 0:
        return reply["out"]
    cause = _error_text(reply["err"], reply["out"])
    kind = TemporaryError if _TEMPORARY_FAILURE.search(cause) else PermanentError
    raise kind(f"The queue refused the job: {cause}", "queue_refused")


def _error_text(errors: str, output: str = "") -> str:
    """Return the last lines that a failed program wrote, as sentences."""
    lines = (errors.strip() or output.strip() or "It gave no reason").splitlines()
    return " ".join(line.strip().rstrip(".") + "." for line in lines[-3:] if line.strip())
