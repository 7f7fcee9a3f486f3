"""What an edit of a large cluster costs the database, and rows that the first release wrote."""

import contextlib
from collections import Counter
from dataclasses import replace

import pytest
import sqlalchemy as sa

from gateway_server._model import (
    Cluster,
    ClusterSpec,
    Group,
    MemberId,
    MemberRecord,
    MemberRole,
    Members,
    MemberSpec,
    Phase,
)
from gateway_server._registry import Sealer, tables
from gateway_server._registry.kinds.clusters import member_rows
from gateway_server._registry.kinds.clusters.rows import ClusterRows
from gateway_server._registry.store import Change
from gateway_server._tls import issue_credentials
from gateway_server.backends import Resources

MEMBER = MemberSpec(Resources(1, 2**30), 1, ("dask",), {}, {})
SPEC = ClusterSpec(MEMBER, {"default": MEMBER}, 1000, None, None, 0, 0, 1)
ROWS = ClusterRows(Sealer([Sealer.new_key()]), dict)


def member(role, number=0):
    name, group = MemberId.new("c", role, number).name, "default" if number else None
    return MemberRecord(name, "c", role, number, "b", group, 1, Phase.RUNNING, 1)


class Stored:
    """One cluster in a database, with a count of the members' rows that are written and read."""

    def __init__(self, connection, monkeypatch):
        self.connection, self.counts = connection, Counter()
        tables.metadata.create_all(connection)
        sa.event.listen(connection, "after_cursor_execute", self._count_written)
        read = member_rows._member

        def count_read(*arguments):
            self.counts["read"] += 1
            return read(*arguments)

        monkeypatch.setattr(member_rows, "_member", count_read)

    def _count_written(self, _connection, cursor, statement, *_):
        if statement.startswith(("INSERT INTO members ", "UPDATE members ")):
            self.counts["written"] += cursor.rowcount

    def add(self, workers, primary=MemberRole.SCHEDULER, **fields):
        members = [member(primary), *(member(MemberRole.WORKER, n + 1) for n in range(workers))]
        keys = issue_credentials("c")
        cluster = Cluster("c", "alice", None, "b", "dask", {}, SPEC, keys, 1, "", **fields)
        cluster.groups, cluster.members = {"default": Group("default", 9, 4)}, Members(members)
        ROWS.save(self.connection, [Change(None, cluster)], 1)
        self.counts.clear()
        return cluster

    def edit(self, old, changed=(), removed=()):
        new = old.draft()
        new.revision += 1
        for name in changed:
            new.members.put(replace(new.members[name], host="moved"))
        for name in removed:
            new.members.remove(name)
        ROWS.save(self.connection, [Change(old, new)], 1)
        return new

    def load(self, known=None):
        [cluster] = ROWS.load(self.connection, tables.clusters.select(), {"c": known})
        return cluster

    def sql(self, statement):
        return self.connection.exec_driver_sql(statement)


@pytest.fixture
def stored(monkeypatch):
    with contextlib.closing(sa.create_engine("sqlite://", poolclass=sa.NullPool).connect()) as one:
        yield Stored(one, monkeypatch)


def test_an_edit_writes_and_a_replica_reads_only_the_members_that_changed(stored):
    first = stored.add(300)
    second = stored.edit(first, changed=["c-worker-7"])
    third = stored.edit(second, changed=["c-worker-9"], removed=["c-worker-200"])
    assert stored.load(known=first) == third
    assert stored.counts == {"written": 2, "read": 2}
    assert stored.load() == third


def test_an_edit_compares_only_the_members_that_changed(stored):
    class Lookups:
        def __init__(self, by_name):
            self.by_name, self.names = by_name, []

        def get(self, name):
            self.names.append(name)
            return self.by_name.get(name)

    old = stored.add(300)
    new = stored.edit(old, changed=["c-worker-7"])
    new.members._by_name = spy = Lookups(new.members._by_name)
    assert new.members.changed_since(old.members) == {"c-worker-7"}
    assert len(spy.names) <= 2


def test_a_change_by_the_first_release_is_not_missed_even_behind_one_of_ours(stored):
    first = stored.add(300)
    stored.sql("UPDATE members SET host = 'theirs' WHERE name = 'c-worker-5'")
    stored.sql("UPDATE clusters SET revision = revision + 1")
    second = stored.edit(stored.load(), changed=["c-worker-7"])
    assert stored.load(known=first).members["c-worker-5"].host == "theirs"

    third = stored.edit(second, changed=["c-worker-8"])
    stored.counts.clear()
    assert (stored.load(known=second), stored.counts) == (third, {"read": 1})


@pytest.mark.parametrize(
    ("primary", "workers", "driver_of"), [("scheduler", 12, None), ("driver", 0, "other")]
)
def test_members_are_stored_so_that_either_release_can_read_them(
    stored, primary, workers, driver_of
):
    cluster = stored.add(workers, MemberRole(primary), driver_of=driver_of)
    roles = stored.sql("SELECT role FROM members ORDER BY number").scalars().all()
    assert roles == ["scheduler"] + ["worker"] * workers
    stored.sql("UPDATE members SET member_role = NULL, number = NULL, backend = NULL")
    assert stored.load() == cluster


def test_a_request_is_kept_until_the_first_release_scales_the_group(stored):
    stored.add(0)
    assert stored.load().groups["default"] == Group("default", requested=9, target=4)
    stored.sql("UPDATE worker_groups SET target = 2")
    assert stored.load().groups["default"] == Group("default", requested=2, target=2)
