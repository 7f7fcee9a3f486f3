"""Keeps a cluster's secrets out of what its record says. Members' own words end up there."""

from dataclasses import replace

from .events import Reason
from .members import Members
from .records import Cluster
from .user_secrets import Mask


def hide_secrets(old: Cluster | None, new: Cluster) -> None:
    """Mask the text that has changed from `old` to `new`."""
    hide = Mask(new.secrets).hide_in_text

    def in_reason(reason: Reason | None) -> Reason | None:
        return reason and replace(reason, message=hide(reason.message))

    for event in new.unsaved_events:
        event.message = hide(event.message)
    if not (old and old.stop_reason):
        new.stop_reason = in_reason(new.stop_reason)
    for name, group in new.groups.items():
        if not (old and name in old.groups and old.groups[name].problem == group.problem):
            group.problem = in_reason(group.problem)
    for name in new.members.changed_since(old.members if old else Members()):
        if member := new.members.get(name):
            waiting = member.waiting and hide(member.waiting)
            new.members.put(replace(member, reason=in_reason(member.reason), waiting=waiting))
    if (status := new.software_status).problem and not (old and old.software_status == status):
        new.software_status = replace(status, problem=hide(status.problem))
    if not (old and old.work == new.work):
        work = new.work
        new.work = replace(
            work,
            crashes=tuple(replace(one, message=hide(one.message)) for one in work.crashes),
            interrupted={name: hide(tasks) for name, tasks in work.interrupted.items()},
            loss=work.loss and replace(work.loss, message=hide(work.loss.message)),
        )
