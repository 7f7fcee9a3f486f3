"""Stand-ins for the encrypted part of a record, when it cannot be opened.

With them the record can still be listed, stopped and deleted. Nothing is launched from them.
"""

from collections.abc import Iterable

from ..backends import Resources
from .blueprint import Blueprint
from .events import Reason
from .jobs import JobSpec, Program, Retries
from .spec import ClusterSpec, MemberSpec

DAMAGED_CLUSTER = (
    "The cluster's record in the gateway's database is damaged. Its members are left running, "
    "but it can only be stopped."
)
DAMAGED_JOB = Reason(
    "damaged",
    "A record that the job needs is damaged in the gateway's database. Submit it again.",
    True,
)

_MEMBER = MemberSpec(Resources(0.001, 1), 1, (), {}, {})


def unknown_cluster_spec(groups: Iterable[str]) -> ClusterSpec:
    return ClusterSpec(_MEMBER, dict.fromkeys(groups, _MEMBER), 0, None, None, 0, 0, 1)


def unknown_job_spec(engine: str) -> JobSpec:
    driver, never = Blueprint("", engine, {}, unknown_cluster_spec(())), Retries(0, 0)
    return JobSpec(Program("command", (), {}, ()), driver, "", 0, never, never)
