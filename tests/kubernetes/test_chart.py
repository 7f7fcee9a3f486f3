import json
import os
import re

import pytest
import yaml

from gateway_backends.kubernetes._rights import NEEDED_WITH_POOLS
from gateway_server import __version__
from tests.rigs.certificates import self_signed
from tests.rigs.kubernetes.access import CHART, Namespace, Release, rig_only, run
from tests.rigs.kubernetes.chart import of_kind, render
from tests.rigs.postgres import Postgres
from tests.rigs.waiting import until


def test_it_passes_lint_and_has_the_packages_version():
    run("helm", "lint", "--strict", CHART)
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == __version__


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"servcie": {}}, "servcie"),
        ({"service": {"type": "Balancer"}}, "service/type"),
        ({"clusterConfig": {"workerMemory": "1G"}}, "workerMemory"),
        ({"gateway": {"auth": {"type": "hub"}}}, "auth/type"),
        ({"gateway": {"auth": {"type": "custom"}}}, "custom.class is needed"),
        ({"gateway": {"auth": {"jupyterhub": {"apiToken": "t"}}}}, "but no type"),
        ({"gateway": {"password": "a", "auth": {"simple": {"password": "b"}}}}, "not both"),
        ({"service": {"spec": {"ports": []}}}, "ports"),
        ({"replicas": 2}, "needs PostgreSQL"),
        ({"ingress": {"enabled": True}}, "ingress.host is needed"),
        ({"clusterConfig": {"namespace": "dask-{user}"}}, "rbac.namespaces"),
    ],
)
def test_a_mistake_in_the_values_is_named(values, words):
    with pytest.raises(AssertionError, match=words):
        render(values)


@pytest.mark.parametrize("cluster_wide", [False, True])
def test_the_api_server_accepts_every_optional_object(namespace, cluster_wide):
    values = {
        "image": {"pullSecrets": ["registry"]},
        "gateway": {
            "prefix": "dask/",
            "env": [{"name": "A", "value": "b"}],
            "podAnnotations": {"a": "b"},
            "podLabels": {"a": "true"},
            "auth": {"type": "jupyterhub"},
            "volumes": [{"name": "keytab", "secret": {"secretName": "keytab"}}],
            "volumeMounts": [{"name": "keytab", "mountPath": "/etc/keytab"}],
            "securityContext": {"runAsUser": 5},
        },
        "service": {
            "type": "LoadBalancer",
            "loadBalancerSourceRanges": ["192.0.2.0/24"],
            "spec": {"externalTrafficPolicy": "Local"},
        },
        "ingress": {
            "enabled": True,
            "host": "gateway.example.org",
            "className": "x",
            "tlsSecret": "x",
        },
        "networkPolicy": {"enabled": True, "from": [{"podSelector": {}}]},
        "rbac": {"clusterWide": cluster_wide},
    }
    objects = render(values, namespace.name)
    namespace.kubectl(
        "create",
        "--dry-run=server",
        "-f",
        "-",
        stdin={"apiVersion": "v1", "kind": "List", "items": objects},
    )
    kinds = [subject["kind"] for subject in objects]
    assert kinds.count("NetworkPolicy") == 2 and "Ingress" in kinds
    assert ("ClusterRole" in kinds, "Role" in kinds) == (cluster_wide, not cluster_wide)


def test_it_grants_the_rights_that_the_doctor_asks_about():
    rules = of_kind(render({}), "Role")["rules"]
    granted = {name: set(rule["verbs"]) for rule in rules for name in rule["resources"]}
    assert granted == {name: set(verbs) for name, verbs in NEEDED_WITH_POOLS.items()}


def test_the_values_in_the_docs_render():
    pages = CHART.parents[2].glob("docs/how-to/admins/kubernetes*.md")
    text = "".join(page.read_text() for page in pages)
    blocks = re.findall(r"```yaml\n(.*?)```", text, re.S)
    assert blocks
    for block in blocks:
        assert render(yaml.safe_load(block))


@rig_only
@pytest.mark.timeout(600)  # It installs the chart, and then rolls both replicas.
def test_replicas_https_a_prefix_a_node_port_and_another_namespace(namespace, small_pods, tmp_path):
    node, clusters = os.environ["TEST_NODE_IP"], Namespace()
    certificate, key = self_signed(tmp_path, node)
    namespace.kubectl("create", "secret", "tls", "https", "--cert", certificate, "--key", key)
    values = {
        "gateway": {"prefix": "/services/dask", "tlsSecret": "https", "password": "p$(x) 'é'"},
        "clusterConfig": small_pods | {"namespace": clusters.name},
        "replicas": 2,
        "database": {"existingSecret": "database"},
        "service": {"type": "NodePort", "nodePort": 30443},
        "networkPolicy": {"enabled": True},
    }
    with Postgres(node) as postgres:
        namespace.create("Secret", "database", stringData={"url": postgres.new_database() + "\n"})
        release = Release(namespace, values).apply()
        try:
            gateway = release.client(url=f"https://{node}:30443/services/dask", ca_file=certificate)
            with gateway.new_cluster(worker_memory="600 MiB", n_workers=1) as cluster:
                cluster.wait_for_workers(1)
                assert len(clusters.of_clusters("pods")) == 2
                assert namespace.list("persistentvolumeclaims") == []
                client = cluster.get_client()
                future = client.submit(abs, -1)
                before = {pod["metadata"]["name"] for pod in namespace.list("pods")}
                values["gateway"]["extraConfig"] = "c.Quotas.user = {'clusters': 7}"
                release.apply()
                # Any change of a pod has the kubelet update its files now, and not in a minute.
                namespace.kubectl("annotate", "pods", "--all", "seen=yes")
                until(lambda: all(gateway.quotas()[0].limits for _ in range(20)), 180)
                assert before == {pod["metadata"]["name"] for pod in namespace.list("pods")}
                values["gateway"]["logLevel"] = "WARNING"
                release.apply()
                until(lambda: not before & {p["metadata"]["name"] for p in namespace.list("pods")})
                assert len(before) == len(namespace.list("pods")) == 2
                assert client.submit(str, future).result(60) == "1"
                cluster.scale(2)
                cluster.wait_for_workers(2)
            until(lambda: not clusters.of_clusters())
            release.helm("uninstall", release.name)
            assert "encryption-keys" in json.dumps(namespace.list("secrets"))
        finally:
            release.close()
            clusters.delete()
