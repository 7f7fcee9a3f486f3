import asyncio
import contextlib
import functools
import hashlib
import math
import re
import shlex
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, TypeAlias

from traitlets import Bool, Integer, Type, default

from gateway_server.backends import (
    BackendContext,
    ClusterConfig,
    Handle,
    Identity,
    Launch,
    LogChunk,
    Member,
    MemberBackend,
    Observation,
    Role,
    Settings,
    Shape,
    State,
    TemporaryError,
)
from gateway_server.models import User
from gateway_server.traits import Command, Duration

from .._accounts import Account
from .._log_limit import LogLimit
from .._remote.script import SCRIPT_NAME, directory_contents, member_script
from .._shared_poll import SharedPoll
from .._ssh import settings as ssh_settings
from ._array_submitter import ArraySubmitter
from ._arrays import LARGEST_INDEX, ArrayForm, as_single_jobs
from ._cluster_config import JobQueueClusterConfig
from ._commands import accepted, error_text
from ._directives import Directives
from ._jobs import Job, JobRequest
from ._listing import Listing, job_name
from ._login_nodes import Addresses, LoginNodes
from ._observer import JobObserver
from ._owner_commands import OwnerCommands, directory_path, staging_path
from ._submit_host import GatewayMachine, SubmitHost, located

_Destination: TypeAlias = tuple[str, ...]
"""The status command's arguments that name a job's cluster or server. Empty for the usual one."""

_GRACE = 5
_JUST_NOW = 1


class JobQueueBackend(MemberBackend):
    """These settings apply to every kind of batch queue. Jobs run as the user who asks.

    A subclass for another queue sets `kind`, `directive` and `default_commands`, and implements
    `header`, `parse_job_id`, `status_arguments` and `parse_jobs`. This class does the rest: it
    stages each member's directory, submits and cancels as the member's owner, and lists the jobs of
    all members with one command.
    """

    identity = Identity.REQUESTER
    hosts_guest_workers = True
    starts_workers_from = State.PENDING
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
    login_node = Addresses(
        help="Drive the queue over SSH to this machine, as `host`, `host:port` or "
        "`user@host:port`. Of several, the first that can be reached is used. By default the "
        "queue's commands run on the gateway's machine."
    ).tag(config=True)
    username = ssh_settings.username().tag(config=True)
    client_keys = ssh_settings.client_keys().tag(config=True)
    known_hosts = ssh_settings.known_hosts().tag(config=True)
    host_python = ssh_settings.host_python().tag(config=True)
    submit_command = Command(help="By default the queue's own, from the `PATH`.").tag(config=True)
    cancel_command = Command(help="The same for cancelling a job.").tag(config=True)
    status_command = Command(help="The same for listing jobs. It runs as the gateway.").tag(
        config=True
    )
    sudo_command = Command(
        ["sudo", "-n", "-H", "-u"], help="Followed by the user's name and `as_user_command`."
    ).tag(config=True)
    as_user_command = Command(
        help="The one program that sudo must allow. By default the gateway's `gateway-as-user`, "
        "or that on a login node's `PATH`."
    ).tag(config=True)
    status_period = Duration(5, help="The queue is asked about jobs at most this often.").tag(
        config=True
    )
    unlisted_job_timeout = Duration(
        "2 minutes",
        help="A job that has left no sign of its end counts as gone only once the queue has not "
        "listed it for this long.",
    ).tag(config=True)
    retire_margin = Duration(
        "5 minutes",
        help="A worker hands over its work this long before its wall time, or halfway if later.",
    ).tag(config=True)
    job_arrays = Bool(
        False,
        help="Submit workers that start together as one job array. On by default for Slurm. "
        "PBS Professional and LSF can do it too.",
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
    _login_nodes: LoginNodes | None = None
    _directives: ClassVar[Directives] = Directives()
    _array_form: ClassVar[ArrayForm | None] = None
    _site_variables: ClassVar[str] = ""
    """A pattern for the variables that lead the queue's programs to it. sudo would drop them."""
    _personal_variables: ClassVar[str] = ""
    """A pattern for those that would hide a job from the gateway, or spare it a cancel."""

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

    def _destination(self, job_settings: Mapping[str, Any]) -> _Destination:
        return ()

    def _cancel_arguments(self, member: Member, listing: Listing) -> list[str]:
        """Return what cancels the member's jobs and no others, or nothing if that is not known."""
        submitted = (member.handle or {}).get("job")
        ids = {job.id for job in listing.own(member) if job.state is not State.EXITED}
        return sorted(id for id in ids if id == submitted or id not in listing.ambiguous_ids)

    async def _try_out(self, member: Member, script: str) -> None:
        """Raise the queue's refusal, if it would refuse this script."""
        if self.trial_option:
            accepted(
                await self._as_owner.run(member, [*self.submit_command, self.trial_option], script)
            )

    def _environment(self, host: SubmitHost) -> dict[str, str]:
        """Return the environment of the queue's programs."""
        personal = re.compile(self._personal_variables)
        variables = host.environment.items()
        return {name: text for name, text in variables if not personal.fullmatch(name)}

    # The contract

    async def setup(self, context: BackendContext) -> None:
        if self.login_node:
            self._login_nodes = self._connect()
        else:
            self._machine = GatewayMachine(self._programs())
        self._suffix = hashlib.sha256(context.label.encode()).hexdigest()[:10]
        self._polls: dict[_Destination, SharedPoll[Listing]] = {}
        self._as_owner = OwnerCommands(
            self,
            self._host,
            self._environment,
            self._site_variables,
            lambda: self.cluster_config_class(config=self.config),
        )
        self._observer = JobObserver(
            self._as_owner.briefly, self.retire_margin, self.unlisted_job_timeout, self.log
        )
        self._is_set_up = True

    async def cleanup(self) -> None:
        for poll in self._polls.values():
            poll.close()
        if self._login_nodes:
            await self._login_nodes.close()

    async def validate(self, config: ClusterConfig, owner: User, role: Role) -> Settings:
        assert isinstance(config, JobQueueClusterConfig)
        usual_python = "python3" if self.login_node else sys.executable
        settings = config._script_settings(role, usual_python) | {
            "job": config.job_settings(role),
            "staging": staging_path(config, await self._requester(owner.name)),
        }
        member = Member(f"trial-{role}", role, "trial", owner.name, settings=settings)
        text = self.preview(Launch(member, Shape(config.resources(role), {}, "", settings), {}))
        if self._is_set_up:
            with contextlib.suppress(TemporaryError):
                await self._try_out(member, text)
        return settings

    def preview(self, launch: Launch) -> str:
        directory = directory_path(launch.member, launch.shape.settings["staging"])
        return self._script(launch, self._options(launch, "queue.log"), shlex.quote(directory))

    def _options(self, launch: Launch, output: str) -> list[str]:
        member, resources, settings = launch.member, launch.shape.resources, launch.shape.settings
        request = JobRequest(
            name=job_name(member, self._suffix),
            role=member.role,
            cores=math.ceil(resources.cores),
            memory=math.ceil(resources.memory / 2**20),
            gpus=resources.gpus,
            walltime=settings["job"]["walltime"] or None,
            output=output,
            settings=settings["job"],
        )
        return self._directives.join(request, self.header(request))

    def _script(self, launch: Launch, options: list[str], directory: str) -> str:
        # The script is a login shell, which is where sites define `module`.
        header = ["#!/bin/bash -l", *(f"{self.directive} {option}" for option in options)]
        return member_script(launch, header, directory)

    def _contents(self, launch: Launch) -> dict[str, bytes]:
        return directory_contents(launch, self.preview(launch), _GRACE, self.max_log_size)

    async def start_member(self, launch: Launch) -> Handle:
        contents = self._contents(launch)
        host = await self._host()
        directory = await self._as_owner.directory(host, launch.member)
        command = self._as_owner.for_sudo(host, self.submit_command)
        if self.reads_script_from_stdin:
            reply = await directory.submit(contents, command, stdin=self.preview(launch))
        else:
            reply = await directory.submit(contents, [*command, SCRIPT_NAME], stdin="")
        # With no id, the job is still found by its name.
        return {"version": 1, "job": self.parse_job_id(accepted(reply))}

    def _can_start_together(self, worker: Member, number: int) -> bool:
        # A subclass may write or read jobs in its own way. Jobs on another cluster are cancelled by
        # their name, which the elements of an array share.
        is_known = "_array_form" in vars(type(self)) and not self._destination_of(worker)
        return self.job_arrays and is_known and number <= LARGEST_INDEX

    async def _start_together(self, workers: Mapping[int, Launch]) -> Mapping[int, Handle] | None:
        assert self._array_form
        submitter = ArraySubmitter(
            self._array_form, self._as_owner, self._options, self._script, self._contents
        )
        return await submitter.submit(workers, self.submit_command, self.log)

    async def stop_member(self, member: Member) -> None:
        poll = self._poll(self._destination_of(member))
        listing = poll.latest if poll.latest and poll.latest.active(member) else await poll.fresh()
        if arguments := self._cancel_arguments(member, listing):
            reply = await self._as_owner.run(member, [*self.cancel_command, *arguments])
            # Most queues complain about a job that has just ended.
            if reply["status"] and (await poll.fresh()).active(member):
                raise TemporaryError(
                    f"The queue did not cancel the job: {error_text(reply['err'], reply['out'])}"
                )
            self._observer.note_cancel(member)
        # The queue still delivers a job's output after its end, so the rest goes later.
        await self._observer.remove(member, keys_only=bool(arguments))

    async def check_members(self, members: Sequence[Member]) -> Mapping[str, Observation]:
        by_destination = defaultdict(list)
        for member in members:
            by_destination[self._destination_of(member)].append(member)
        answers = await asyncio.gather(*(self._check_at(*pair) for pair in by_destination.items()))
        return {name: seen for answer in answers for name, seen in answer.items()}

    async def read_log(self, member: Member, limit: int, cursor: str | None = None) -> LogChunk:
        directory = await self._as_owner.directory(await self._host(), member)
        return await directory.read_log(limit, cursor)

    async def list_members(self) -> Sequence[Member]:
        config = self.cluster_config_class(config=self.config)
        assert isinstance(config, JobQueueClusterConfig)
        usual = {self._destination(config.job_settings(role)) for role in Role}

        async def members_at(destination: _Destination) -> list[Member]:
            try:
                members = list((await self._fresh_listing(destination)).members())
            except TemporaryError:
                if destination in usual:
                    raise
                members = []
            if not members and destination not in usual:
                self._polls.pop(destination, None)  # Users' choices must not pile up.
            return [replace(one, settings={"destination": destination}) for one in members]

        found = await asyncio.gather(*map(members_at, usual | self._polls.keys()))
        return [member for members in found for member in members]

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
        if self.login_node:
            return ["gateway-as-user"]
        return [str(Path(sys.executable).with_name("gateway-as-user"))]

    def _destination_of(self, member: Member) -> _Destination:
        if "job" in member.settings:
            return self._destination(member.settings["job"])
        return tuple(member.settings.get("destination", ()))  # It is a stray.

    def _poll(self, destination: _Destination) -> SharedPoll[Listing]:
        if destination not in self._polls:
            ask = functools.partial(self._list_jobs, destination)
            self._polls[destination] = SharedPoll(ask, self.status_period)
        return self._polls[destination]

    async def _fresh_listing(self, destination: _Destination) -> Listing:
        """Another server that hangs must not use up the time of a call that serves all members."""
        try:
            async with asyncio.timeout(self.call_timeout / 2 if destination else None):
                return await self._poll(destination).fresh()
        except TimeoutError:
            raise TemporaryError("The queue does not answer.") from None

    async def _list_jobs(self, destination: _Destination) -> Listing:
        command = [*self.status_command, *self.status_arguments(self._suffix), *destination]
        host = await self._host()
        status, output, errors = await host.run(
            located(host, command), b"", self.call_timeout, self._environment(host)
        )
        if status:
            cause = error_text(errors.decode(errors="replace"))
            raise TemporaryError(f"The queue cannot be asked: {cause}")
        return await asyncio.to_thread(self._listing, output.decode(errors="replace"))

    def _listing(self, output: str) -> Listing:
        jobs = self.parse_jobs(output)
        if self._array_form:
            jobs = as_single_jobs(jobs, self._array_form, self._suffix)
        return Listing(jobs, self._suffix)

    async def _check_at(
        self, destination: _Destination, members: Sequence[Member]
    ) -> dict[str, Observation]:
        # A check that has waited behind another would otherwise wait a second period. Only a
        # listing that is asked for now can show that a member is missing.
        listing = self._poll(destination).at_most_as_old_as(min(self.status_period, _JUST_NOW))
        try:
            if not (listing and all(map(listing.active, members))):
                listing = await self._fresh_listing(destination)
        except TemporaryError as error:
            self._observer.note_outage(members)
            return {member.name: Observation(State.UNKNOWN, str(error)) for member in members}
        seen = await asyncio.gather(
            *(self._observer.observe(member, listing) for member in members)
        )
        return {member.name: one for member, one in zip(members, seen, strict=True)}

    def _programs(self, *more_settings: str) -> dict[str, str]:
        settings = "submit_command", "cancel_command", "status_command", *more_settings
        return {setting: getattr(self, setting)[0] for setting in settings}

    def _connect(self) -> LoginNodes:
        login = ssh_settings.Login.of(self)
        return LoginNodes(self.login_node, login, self._programs("as_user_command"))

    async def _host(self) -> SubmitHost:
        return await self._login_nodes.first_usable() if self._login_nodes else self._machine

    async def _requester(self, name: str) -> Account:
        """An admin's commands validate a request without `setup`."""
        if self._is_set_up:
            return await (await self._host()).account(name, self.minimum_uid)
        if not self.login_node:
            return await GatewayMachine({}).account(name, self.minimum_uid)
        nodes = self._connect()
        try:
            return await (await nodes.first_usable()).account(name, self.minimum_uid)
        finally:
            await nodes.close()
