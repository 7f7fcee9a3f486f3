"""Spares as real pods. The tests share one pool, and take their turns in this order."""

import re

import pytest

from tests.rigs.kubernetes.access import Namespace, Release, rig_only
from tests.rigs.portraits import portraits_of
from tests.rigs.waiting import until

CONFIG = """
from gateway_server.options import Mapping, Options
def settings(options, user):
    return {"extra_pod_labels": {f"of-{user.name}": "yes"}, **options.settings}
c.Backend.cluster_options = Options(Mapping("settings"), handler=settings)
"""
# This makes a pod unlike the pool's, and changes nothing that a process can see.
COLD = {"extra_pod_annotations": {"unlike": "yes"}}


@pytest.fixture(scope="module")
def pooled(small_pods):
    backend = {"warm_pools": {"usual": {"schedulers": 1, "workers": 1}}, "stray_grace_period": 2}
    values = {"clusterConfig": small_pods, "backend": backend, "gateway": {"extraConfig": CONFIG}}
    release = Release(namespace := Namespace(), values)
    try:
        yield release.apply()
        assert "Traceback" not in release.log
    finally:
        release.close()
        namespace.delete()


def spares_once_ready(release):
    until(lambda: release.ready_spares() == 2, 120)
    return {
        pod["metadata"]["name"] for pod in release.namespace.list("pods", "cluster-gateway/pool")
    }


def seen_by_an_admin(release, cluster):
    pods = release.namespace.list("pods", f"cluster-gateway/cluster={cluster.name}")
    pods.sort(key=lambda pod: pod["metadata"]["labels"]["cluster-gateway/role"])
    assert pods[1]["metadata"]["ownerReferences"][0]["uid"] == pods[0]["metadata"]["uid"]
    marks = [
        (pod["metadata"]["labels"], pod["metadata"]["annotations"]["cluster-gateway/user"])
        for pod in pods
    ]
    limits = [(p["spec"]["containers"][0]["resources"], p["spec"]["securityContext"]) for p in pods]
    return {pod["metadata"]["name"] for pod in pods}, repr((marks, limits)).replace(
        cluster.name, ""
    )


@rig_only
def test_a_spare_becomes_one_member_that_is_the_same_as_a_cold_one_and_outlives_the_gateway(pooled):
    gateway, spares = pooled.client(start_timeout=120), spares_once_ready(pooled)
    for spare in spares:
        sockets = pooled.namespace.kubectl(
            "exec", spare, "--", "python", "-c", "print(open('/proc/net/tcp').read())"
        )
        assert re.findall(r":\w{4} \w+:\w{4} (0A|01)", sockets) == ["01"], "It only dials."
    seen = {}
    for kind, more in (("warm", {}), ("cold", COLD)):
        settings = {"environment": {"GREETING": "a b é"}, **more}
        with gateway.new_cluster(n_workers=1, settings=settings) as cluster:
            found = portraits_of(cluster)
            names, for_admin = seen_by_an_admin(pooled, cluster)
            assert [one["is_warm"] for one in found] == [kind == "warm"] * 2
            assert (names == spares) == (kind == "warm")
            addresses = r"10\.\d+\.\d+\.\d+|'HOSTNAME', '[\w-]+'"
            same = [{k: re.sub(addresses, "", v) for k, v in one["same"].items()} for one in found]
            seen[kind] = same, for_admin
            if kind == "warm":
                pooled.kill()
                assert "Registered to" in cluster.get_logs()["worker-1"]
    assert seen["warm"] == seen["cold"]
    new = spares_once_ready(pooled)
    assert spares.isdisjoint(new)
    until(lambda: {one["metadata"]["name"] for one in pooled.namespace.of_clusters()} == new, 60)
    assert len(re.findall(r'pool_starts_total.*"unlike".* 1.0', pooled.read("/metrics"))) == 2


@rig_only
def test_the_doctor_starts_no_spares_and_leaves_the_gateways_alone(pooled):
    spares = spares_once_ready(pooled)
    doctor = "gateway-server", "doctor", "-f", "/etc/gateway/config.py", "--user", "alice"
    said = pooled.namespace.kubectl("exec", f"deployment/{pooled.name}", "--", *doctor)
    assert "nothing of it is left" in said
    assert spares_once_ready(pooled) == spares


def test_spares_give_way_in_a_namespace_whose_quota_they_fill(pooled):
    spares_once_ready(pooled)
    until(lambda: len(pooled.namespace.list("pods")) == 3, 60)
    pooled.namespace.create("ResourceQuota", "small", spec={"hard": {"pods": "3"}})
    until(lambda: pooled.namespace.get("resourcequota", "small")["status"].get("used"))
    with pooled.client(start_timeout=120).new_cluster(settings=COLD):
        assert pooled.ready_spares() == 0
