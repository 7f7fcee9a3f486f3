"""How each queue writes and lists job arrays. The suite for Slurm runs real ones."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway_backends.jobqueue import LSFBackend, PBSBackend, SlurmBackend, TorqueBackend
from gateway_backends.jobqueue._arrays import from_ranges, in_ranges
from gateway_server.backends import Member, Role, State

NAME = "cg-abc-worker--preview"
ROW = "=" * 64


def worker(number):
    return Member(f"abc-worker-{number}", Role.WORKER, "abc", "alice")


@given(st.sets(st.integers(1, 1000), max_size=30))
def test_ranges_say_exactly_their_numbers(numbers):
    assert list(from_ranges(in_ranges(sorted(numbers)))) == sorted(numbers)


def pbs_block(id, state):
    told = f"Job_Name = {NAME}", "Job_Owner = alice@head", f"job_state = {state}"
    return "\n    ".join([f"Job Id: {id}", *told]) + "\n"


@pytest.mark.parametrize(
    ("kind", "output", "ids"),
    [
        (
            SlurmBackend,
            f"{ROW}7_[4,9-999999999%2]|alice|PENDING|n/a|1:00|{NAME}|Resources\n"
            f"{ROW}7_3|alice|RUNNING|node|1:00|{NAME}|None\n{ROW}8_2|mallory|RUNNING|n|1:00|{NAME}|None",
            ["7_3", "7_4"],
        ),
        (
            LSFBackend,
            f"7|alice|RUN|node|-|{NAME}[3]|-|-\n7|alice|PEND|-|-|{NAME}[4]|-|-",
            ["7[3]", "7[4]"],
        ),
        (
            PBSBackend,
            pbs_block("7[].head", "B") + pbs_block("7[3].head", "R") + pbs_block("7[4].head", "Q"),
            ["7[3].head", "7[4].head"],
        ),
    ],
)
def test_each_element_is_found_and_cancelled_as_its_own_worker(kind, output, ids):
    listing = (backend := kind())._listing(output)
    states = [[job.state for job in listing.own(worker(number))] for number in range(2, 6)]
    assert states == [[], [State.RUNNING], [State.PENDING], []]
    assert [backend._cancel_arguments(worker(n), listing) for n in (3, 4)] == [[id] for id in ids]
    assert len(list(listing.members())) <= 1000


def test_headers():
    lsf, pbs = LSFBackend._array_form.header, PBSBackend._array_form.header
    assert lsf([f"-J {NAME}", "-n 1"], [1, 2, 5]) == [f'-J "{NAME}[1-2,5]"', "-n 1"]
    assert pbs(["-r n", "-m n"], [1, 2, 3]) == ["-m n", "-r y", "-J 1-3"]
    assert pbs([], [1, 3]) is None


def test_only_queues_that_are_known_to_understand_arrays_get_them():
    class OwnHeader(SlurmBackend):
        def header(self, job):
            return []

    assert SlurmBackend()._can_start_together(worker(1), 1)
    assert LSFBackend(job_arrays=True)._can_start_together(worker(1), 1)
    assert not SlurmBackend()._can_start_together(worker(1001), 1001)
    for backend in (OwnHeader(), PBSBackend(), TorqueBackend(job_arrays=True)):
        assert not backend._can_start_together(worker(1), 1)
