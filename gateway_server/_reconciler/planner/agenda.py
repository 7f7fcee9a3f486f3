"""Which members a pass must look at, so that it costs what has happened, not what there is."""

from ..._model import Cluster, Members


class Agenda:
    """Names the members of one cluster for which the planner might decide anew.

    A decision about a worker depends on its record, on the news about it, on its timer, and on
    the few things that `_common_inputs` lists. The caller reports news and timers with `add`.
    """

    def __init__(self) -> None:
        self._added = set[str]()
        self._handed_out = set[str]()
        self._planned: tuple[Members, object] = (Members(), None)
        """What the latest committed pass began with."""
        self._planning: tuple[Members, object] = self._planned
        self._is_agent_connected = False

    def add(self, name: str) -> None:
        self._added.add(name)

    def add_all(self) -> None:
        self._planned = (self._planned[0], None)

    def begin_pass(self, cluster: Cluster, agent_connected: bool) -> set[str]:
        """Return the due names, with those of dropped members. They stay due until `end_pass`."""
        members, inputs = cluster.members, _common_inputs(cluster, agent_connected)
        self._planning, self._is_agent_connected = (members.copy(), inputs), agent_connected
        self._handed_out |= self._added
        self._added = set()
        due = self._handed_out | members.changed_since(self._planned[0])
        if inputs != self._planned[1]:
            due.update(members)
        if members.primary:
            due.add(members.primary.name)  # It depends on the whole cluster, and is only one.
        return due

    def is_settled(self, cluster: Cluster) -> bool:
        """Return whether the latest pass has changed nothing that all members depend on."""
        return cluster.stop_reason is None and self._planning[1] == _common_inputs(
            cluster, self._is_agent_connected
        )

    def end_pass(self) -> None:
        """Call this once the plan is committed."""
        self._planned, self._handed_out = self._planning, set()


def _common_inputs(cluster: Cluster, agent_connected: bool) -> object:
    """All that decisions about workers read beyond the worker itself."""
    return (
        agent_connected,
        cluster.running_at,
        cluster.stop_reason,
        cluster.is_damaged,
        cluster.work.hopeless,
        cluster.primary and cluster.primary.handle,
        [(group.adaptive, group.failures > 0) for group in cluster.groups.values()],
    )
