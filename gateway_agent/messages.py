"""What an agent and the gateway say to each other, as JSON.

Each message is a whole state and never a difference, so a reconnection needs no special case.
Agents outlive upgrades, and replicas of two releases run side by side. So a new field must be
optional, and both sides ignore fields that they do not know.
"""

from __future__ import annotations

import json
from typing import Literal, TypedDict

from .software.messages import SoftwareProgress

Presence = Literal["connected", "retiring", "retired"]
"""A worker's state as its scheduler sees it. One that a report leaves out is not connected."""


MOST_LISTED = 10
"""How many crashes, interrupted workers and stalls a report may list."""


class LinkSettings(TypedDict):
    """The file `agent.json`, with which a member finds the gateway and proves who it is."""

    urls: list[str]
    cluster: str
    token: str
    ca: str
    """The PEM certificate that vouches for the gateway's own, which is for `server_name`.

    It is empty on a joined machine, which reaches the gateway as a user's client does.
    """
    server_name: str
    orphan_timeout: float
    """After this many seconds without a gateway, the member ends itself. 0 means never."""
    proxy: str | None
    """The URL of an HTTP proxy through which to dial."""
    trusted: str | None
    """PEM certificates that vouch for a reverse proxy, beside the system's."""


class GroupOrders(TypedDict):
    """What the gateway wants of one worker group."""

    target: int
    adaptive: bool
    minimum: int
    maximum: int
    starting: bool
    """Whether more members are on their way."""
    has_room: bool
    """False if caps or quotas allow no further member. It is worked out only with software."""
    members: list[str]
    """The members that are running or retiring."""
    retire: list[str]
    """Those of `members` that must leave."""
    overflow: list[list[str]]
    """Those of `members` that are on each of the group's later backends. The last leave first."""
    cores: float
    gpus: int
    """Both are those of a whole member."""
    processes: int
    """How many worker processes a member has. The three fields below are for each of them."""
    threads: int
    memory: int
    resources: dict[str, float]


class Notice(TypedDict):
    code: str
    message: str


class Loss(Notice):
    member: str


class News(TypedDict):
    """What the agent passes on to its scheduler's clients, if its engine has a way to."""

    name: str
    alias: str | None
    notices: list[Notice]
    """That a stop is coming, and why each kind of work waits."""
    loss: Loss | None
    """The latest failure of a worker that had joined."""
    stop: Notice | None
    """Why the cluster is stopping."""
    is_stop_expected: bool
    """Whether a program that may be connected has asked for the stop, and needs no warning."""
    memory_advice: str
    """How the user can get workers with more memory."""


class Orders(TypedDict):
    """From the gateway, whenever any of it changes."""

    groups: dict[str, GroupOrders]
    adaptive_period: float
    retire_timeout: float
    """The seconds that a worker has for retiring, after which the gateway stops it."""
    urls: list[str]
    """The addresses of the gateway's replicas."""
    software: int
    """The revision of the cluster's software. It is 0 while the cluster has none."""
    news: News | None
    dials_out: bool
    """Whether the gateway needs tunnels to reach the scheduler."""
    spans_networks: bool
    """Whether workers may come from another network than the scheduler's."""
    wants_use: bool
    """Whether it takes a `UseHistory`. The first release would take one for a bad report."""


class Rejection(TypedDict):
    """From the gateway in place of orders: another scheduler has checked in for this cluster."""

    exit: str


class SchedulerInfo(TypedDict):
    """The part of a report that never changes."""

    endpoints: dict[str, int]
    """The scheduler's ports, by names of up to 20 lower-case letters. There may be 16.

    Only `scheduler` is required: clients connect there, with the cluster's TLS. The gateway also
    knows `stream`, `dashboard`, `relay`, and `peer`, at which workers and drivers connect if they
    do not use `scheduler`. A worker finds each port in its variable `CLUSTER_GATEWAY_PORT_<NAME>`.
    """
    versions: dict[str, str]


class Crash(TypedDict):
    """The end of a process in a worker that lives on, and so of which no backend knows."""

    number: int
    """It counts the scheduler's crashes from 1, so that the gateway records each once."""
    member: str
    code: Literal["out_of_memory", "worker_crashed", "worker_restarted"]
    message: str
    is_hopeless: bool
    """Whether the worker's processes die before they can do anything, so that it has failed."""


class Stall(TypedDict):
    """Work that no worker has taken for some seconds."""

    kind: Literal["unserved", "paused", "misplaced"]
    """No worker has `resources`; all workers are short of memory; or it names absent workers."""
    resources: dict[str, float]
    is_long: bool
    """Whether it has waited for longer than workers usually take to start."""


class Report(SchedulerInfo):
    """From the agent, first on every connection, and then whenever any of it changes."""

    instance: str
    """Tells this run of the scheduler from another one that was started for the same cluster."""
    workers: dict[str, Presence]
    expiring: list[str]
    """Workers that are near a time limit of their own, which no backend knows of."""
    demand: dict[str, int]
    """How many members each adaptive group needs."""
    idle_for: float | None
    """Seconds, and not a date, because the gateway's clock is not the agent's. None while busy."""
    software: SoftwareProgress | None
    """None if the agent cannot change the software of its running cluster."""
    crashes: list[Crash]
    """The latest, oldest first."""
    interrupted: dict[str, str]
    """The tasks, in words, that the latest members to vanish were running."""
    stalls: list[Stall]


def report_text(report: Report) -> str:
    """Each endpoint is also a field such as `peer_port`, where the first release looks for it."""
    ports = {f"{name}_port": port for name, port in report["endpoints"].items()}
    return json.dumps({**report, **ports})


def notice_topic(code: str, message: str) -> str:
    """Return what makes a notice new. The words of some change while the same trouble lasts."""
    return code if code in ("workers_failing", "workers_starting", "limited") else message
