"""The collection of a cluster's members, against a plain dictionary."""

from dataclasses import replace
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter

from gateway_server._model import (
    MemberId,
    MemberRecord,
    MemberRole,
    Members,
    Phase,
    Presence,
    Reason,
    shared_map,
)


def worker(number, group="a", phase=Phase.RUNNING, presence=Presence.CONNECTED):
    record = MemberRecord(f"w{number}", "c", MemberRole.WORKER, number, "b", group, 0, phase, 0)
    return replace(record, presence=presence)


WORKERS = st.builds(
    worker,
    st.integers(1, 5),
    st.sampled_from("ab"),
    st.sampled_from(Phase),
    st.sampled_from(Presence),
)
# Each edit copies one of the latest states, so that histories branch, and some grow long.
EDITS = st.tuples(st.integers(1, 2), st.lists(st.tuples(st.booleans(), WORKERS), max_size=20))


@given(edits=st.lists(EDITS, min_size=4, max_size=10))
@mock.patch.object(shared_map, "_PAGES", 2)  # So that members share pages.
def test_copies_are_independent_and_know_how_they_differ(edits):
    states = [(Members(), {}), (Members([worker(1)]), {"w1": worker(1)})]
    for back, changes in edits:
        members, plain = (part.copy() for part in states[-back])
        for is_removal, one in changes:
            if is_removal and plain.pop(one.name, None):
                members.remove(one.name)
            else:
                members.put(one)
                plain[one.name] = one
        states.append((members, plain))

    for members, plain in states:
        assert list(members.items()) == sorted(plain.items())
        live = {one for one in plain.values() if one.group == "a" and one.phase is not Phase.ENDED}
        assert set(members.workers("a")) == live
        assert members.count("a") == len(live)
        assert members.count_serving("a") == sum(one.is_serving for one in live)
        for earlier, was in states:
            assert members.changed_since(earlier) == {n for n, _ in plain.items() ^ was.items()}
            assert (members == earlier) == (plain == was)


@pytest.mark.parametrize(
    ("role", "number", "name"),
    [("scheduler", 0, "c-scheduler"), ("driver", 0, "c-driver"), ("worker", 12, "c-worker-12")],
)
def test_a_reason_is_stored_so_that_either_release_can_read_it(role, number, name):
    reason = Reason("code", "Why.", True, MemberId.new("c", MemberRole(role), number), 1)
    released = {
        "code": "code",
        "message": "Why.",
        "failure": True,
        "member": name,
        "exit_status": 1,
    }
    adapter = TypeAdapter(Reason)
    assert adapter.dump_python(reason).items() >= released.items()
    assert adapter.validate_python(released) == reason

    opaque = replace(reason, member=replace(reason.member, name="x7"))
    assert adapter.validate_json(adapter.dump_json(opaque)) == opaque
