"""When a spare's pod would be the same as a member's."""

import copy

import pytest

from gateway_backends.kubernetes import KubeClusterConfig, _spares
from gateway_backends.kubernetes._objects import Objects
from gateway_backends.kubernetes._pod_template import pod_template
from gateway_server.backends import Launch, Member, PermanentError, Role, Shape


def likeness(cluster="one", webhook=lambda pod: None, subclass=lambda settings: None, **chosen):
    config = KubeClusterConfig(image="dask:1", **chosen)
    settings = {"pod": pod_template(config, Role.WORKER, {}), "python": "python"}
    settings["pip_packages"] = config.pip_packages
    member = Member(
        f"trial-{cluster}-worker", Role.WORKER, f"trial-{cluster}", cluster, None, settings
    )
    shape = Shape(config.resources(Role.WORKER), {}, "trial.py", settings)
    sent = Objects("gateway", {}, {}).pod(Launch(member, shape, {}), [])
    webhook(pod := copy.deepcopy(sent))
    subclass(settings)
    return _spares.likeness(settings | {"admitted": _spares.admitted(sent, pod, member)})


def test_only_names_and_the_admins_labels_may_differ():
    assert likeness("other", extra_pod_labels={"team": "a"}) == likeness()
    others = [
        likeness(worker_memory="3 GiB"),
        likeness(extra_pod_annotations={"role": "a"}),
        likeness(webhook=lambda pod: pod["spec"].update(nodeSelector={"a": "b"})),
        likeness(webhook=lambda pod: pod["metadata"]["labels"].update(centre="7")),
        likeness(subclass=lambda settings: settings["pod"]["spec"].update(serviceAccountName="a")),
    ]
    assert len({likeness(), *others}) == 6


@pytest.mark.parametrize(
    ("chosen", "cause"),
    [
        ({"pip_packages": ["xarray"]}, "install packages"),
        ({"image_pull_policy": "Always"}, "pull their image"),
        ({"secret_environment": {"KEY": {"name": "s3", "key": "key"}}}, "from a Secret"),
        ({"extra_pod_config": {"activeDeadlineSeconds": 60}}, "activeDeadlineSeconds"),
        ({"extra_container_config": {"args": ["$(CLUSTER_GATEWAY_MEMBER)"]}}, "own name"),
    ],
)
def test_what_would_go_stale_in_a_spare_is_named(chosen, cause):
    with pytest.raises(PermanentError, match=cause):
        likeness(**chosen)
