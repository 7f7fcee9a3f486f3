from types import SimpleNamespace

from gateway_backends.yarn._workers import WorkerContainers


def test_a_container_is_listed_under_its_claim_only_if_that_could_be_a_members_name():
    containers = {id: SimpleNamespace(state="RUNNING") for id in ("one", "two", "three")}
    found = WorkerContainers(containers, {"m1": "one", "two\nlines": "two"})
    assert found.active("c") == {
        "m1": "one",
        "c-unclaimed-two": "two",
        "c-unclaimed-three": "three",
    }
