"""A cluster's events, as the replica that committed them logs and counts them."""

import logging

from .._model import Cluster, Event, Level
from .metrics import FAILURES, START_SECONDS

log = logging.getLogger(__name__)

_MOST_REASONS = 50
_reasons: set[str] = set()


def record_event(cluster: Cluster, event: Event) -> None:
    level = logging.INFO if event.level is Level.INFO else logging.WARNING
    fields = {"cluster": cluster.name, "code": event.code, "request_id": event.request_id}
    message = " ".join(event.message.split())
    subject = cluster.purpose.title.format(name=cluster.name, job=cluster.job)
    log.log(level, "%s: %s", subject, message, extra={"fields": fields})
    if not (event.member and (member := cluster.members.get(event.member.name))):
        return
    if event.code in ("cluster_running", "worker_joined"):
        START_SECONDS.labels(member.backend, member.role).observe(event.time - member.created_at)
    blames = [cluster.stop_reason, member.reason]
    if any(reason and reason.failure and reason.code == event.code for reason in blames):
        FAILURES.labels(member.backend, member.role, _bounded(event.code)).inc()


def _bounded(code: str) -> str:
    """Bound the number of label values, since backends choose their own reason codes."""
    if len(_reasons) < _MOST_REASONS:
        _reasons.add(code)
    return code if code in _reasons else "other"
