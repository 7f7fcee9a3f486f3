"""The values that pass between the gateway and a backend."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any, TypeAlias

Handle: TypeAlias = Mapping[str, Any]
"""JSON that a start returns and later calls get back. Give it a `version` key."""

Settings: TypeAlias = Mapping[str, Any]
"""JSON that `Backend.validate` returns. The gateway stores it, encrypted, with the cluster."""

HOST_VARIABLE = "CLUSTER_GATEWAY_HOST"
"""Set this in a member's environment to the address on which it should listen."""

SCRATCH_VARIABLE = "CLUSTER_GATEWAY_SCRATCH"
"""Set this to a directory that the member may fill, if the usual temporary one will not do."""

MEMORY_VARIABLE = "CLUSTER_GATEWAY_MEMORY"
"""Set this to the bytes that the member may use, if they are not what its resources say."""

CORES_VARIABLE = "CLUSTER_GATEWAY_CORES"
"""The same for whole cores, which a worker's threads follow unless they were set."""

REQUIREMENTS_FILE = "requirements.txt"
"""Add a file of this name to a member's files, and pip installs it before the member starts."""


class Role(StrEnum):
    SCHEDULER = "scheduler"
    WORKER = "worker"


class Identity(StrEnum):
    """Whose privileges a member has. It decides which set-ups need an opt-in."""

    GATEWAY = "gateway"
    """The account of the gateway itself."""
    REQUESTER = "requester"
    """The site's account of the user who asked."""
    ISOLATED = "isolated"
    """Neither, as in a container."""


@dataclass(frozen=True, slots=True)
class Resources:
    cores: float
    memory: int
    gpus: int = 0


@dataclass(frozen=True, slots=True)
class Member:
    """The scheduler or one worker of a cluster."""

    name: str
    """Never reused. Lower-case letters, digits and hyphens; at most 48 characters."""
    role: Role
    cluster: str
    owner: str = ""
    """Any printable text, so never use it in a path, label or script as it is."""
    group: str | None = None
    settings: Settings = field(default_factory=dict, repr=False)
    handle: Handle | None = None
    """Missing if the gateway died before it could store it."""
    cluster_handle: Handle | None = None
    """What `start_cluster` returned, with the same caveat."""


@dataclass(frozen=True, slots=True)
class WarmUp:
    """How a process of the gateway's own Python gets ready for members to be forked from it.

    A backend may ignore this. It holds no secret.
    """

    function: str
    """As `module:name`. It returns paths: the process is out of date once one of them changes."""
    environment: Mapping[str, str]
    """The process starts with these. A fork drops them before it runs the member's script."""


@dataclass(frozen=True, slots=True)
class Shape:
    """What is the same for the scheduler, or for all workers of one group."""

    resources: Resources
    files: Mapping[str, bytes] = field(repr=False)
    """Secrets. Put them in one directory that only the member can read."""
    script: str
    """The one of `files` to run with Python."""
    settings: Settings = field(repr=False)
    warm_up: WarmUp | None = None

    def command(self, python: str, directory: str) -> list[str]:
        """The command line, given the member's Python and where it finds `files`."""
        return [python, f"{directory}/{self.script}"]


@dataclass(frozen=True, slots=True)
class Launch:
    member: Member
    shape: Shape
    environment: Mapping[str, str]
    """Chosen by the gateway and not secret. The user's variables travel in the files."""


class State(StrEnum):
    PENDING = "pending"
    """Accepted, but not yet running."""
    RUNNING = "running"
    EXITED = "exited"
    ABSENT = "absent"
    """The backend answered, and has nothing of this name."""
    UNKNOWN = "unknown"
    """The backend could not be asked."""


@dataclass(frozen=True, slots=True)
class Observation:
    state: State
    message: str | None = None
    """Why it waits or ended, as a sentence for the user."""
    code: str | None = None
    """A short name for a failure, such as `out_of_memory`."""
    exit_status: int | None = None
    """Negative for a signal."""
    host: str | None = None
    """Where a running scheduler listens. The gateway dials no other host."""
    retire_at: float | None = None
    """When a running worker should hand over its work and be replaced, as before a time limit."""


@dataclass(frozen=True, slots=True)
class LogChunk:
    data: bytes
    cursor: str
    """Pass it to `read_log` to get what follows."""
    skipped: int | None = 0
    """How many bytes are missing before `data`: since the cursor or, without one, the log's start.

    None if some may be, but the number is not known.
    """


@dataclass(frozen=True, slots=True)
class BackendContext:
    label: str
    """Stable, and unique to this backend of this gateway. Mark all that you start with it."""
    state_directory: Path
    """Private to the gateway's account."""
    wake: Callable[[str], None]
    """Call it on the event loop with a member's name to have that member checked now."""
    warm_ups: Sequence[WarmUp] = ()
    """Those that shapes may name."""


class BackendError(Exception):
    """A failure whose message is fit for the user."""

    def __init__(self, message: str, code: str = "backend_error") -> None:
        super().__init__(message)
        self.code = code


class TemporaryError(BackendError):
    """The same call may work later."""


class PermanentError(BackendError):
    """The same call will fail again."""
