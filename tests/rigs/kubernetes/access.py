"""What tests use to look at a Kubernetes: the rig's, or the one in KUBECONFIG."""

import base64
import contextlib
import json
import os
import secrets
import socket
import subprocess
import urllib.request
from pathlib import Path

import psutil
import pytest

from gateway_client import BasicAuth, Gateway

from ..waiting import free_port, until

CHART = Path(__file__).parents[3] / "config/helm/cluster-gateway"
IS_RIG = "TEST_RIG" in os.environ

rig_only = pytest.mark.skipif(not IS_RIG, reason="It changes the node, or needs a route to it.")


def run(*command, stdin=None):
    text = None if stdin is None else json.dumps(stdin)
    result = subprocess.run(command, input=text, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


class Namespace:
    def __init__(self, name=None):
        self.name = name or f"gateway-test-{secrets.token_hex(4)}"
        run("kubectl", "create", "namespace", self.name)
        self.kubectl(
            "label", "namespace", self.name, "pod-security.kubernetes.io/enforce=restricted"
        )
        until(lambda: self.list("serviceaccounts"))

    def delete(self):
        run("kubectl", "delete", "namespace", self.name, "--wait=false")

    def kubectl(self, *words, stdin=None):
        return run("kubectl", "--namespace", self.name, *words, stdin=stdin)

    def create(self, kind, name, api_version="v1", **fields):
        subject = {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}
        self.kubectl("create", "-f", "-", stdin=subject)

    def get(self, kind, name):
        return json.loads(self.kubectl("get", kind, name, "-o", "json"))

    def list(self, kinds, selector=""):
        return json.loads(self.kubectl("get", kinds, "-o", "json", "--selector", selector))["items"]

    def of_clusters(self, kinds="pods,secrets"):
        return self.list(kinds, "app.kubernetes.io/managed-by=cluster-gateway")


class Release:
    """The chart, installed."""

    def __init__(self, namespace, values):
        repository, tag = os.environ["TEST_GATEWAY_IMAGE"].rsplit(":", 1)
        self.namespace, self.name = namespace, "test-gateway"
        self.values = {"image": {"repository": repository, "tag": tag}, **values}
        self._forwarded_port, self._forwarder = free_port(), None

    def apply(self):
        try:
            self.helm(
                "upgrade", "--install", self.name, CHART, "--wait", "--timeout=150s", "-f", "-"
            )
        except AssertionError as error:
            raise AssertionError(f"{error}\n{self.namespace.kubectl('describe', 'pods')}") from None
        service = self.namespace.get("service", self.name)["spec"]
        self.host, self.port = service["clusterIP"], service["ports"][0]["port"]
        if not IS_RIG:
            self._forward()
        until(self._answers)
        return self

    def helm(self, *words):
        return run("helm", "--namespace", self.namespace.name, *words, stdin=self.values)

    @property
    def url(self):
        return f"http://{self.host}:{self.port}"

    @property
    def password(self):
        return base64.b64decode(
            self.namespace.get("secret", self.name)["data"]["password"]
        ).decode()

    @property
    def log(self):
        return self.namespace.kubectl("logs", f"deployment/{self.name}")

    def client(self, user="alice", url=None, **details):
        return Gateway(url or self.url, auth=BasicAuth(user, self.password), **details)

    def ready_spares(self):
        [backend] = json.loads(self.read("/api/v2/backends"))["items"]
        return sum(pool["ready"] for pool in backend["warm_pools"])

    def read(self, path):
        login = base64.b64encode(f"alice:{self.password}".encode()).decode()
        request = urllib.request.Request(
            self.url + path, headers={"Authorization": f"Basic {login}"}
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            return reply.read().decode()

    def kill(self):
        """Send SIGKILL to the gateway's container, and wait until the kubelet has restarted it."""

        def container():
            [pod] = self.namespace.list("pods", f"app.kubernetes.io/instance={self.name}")
            return pod["status"]["containerStatuses"][0]

        before = container()
        for process in psutil.process_iter():
            with contextlib.suppress(OSError, psutil.Error):
                groups = Path(f"/proc/{process.pid}/cgroup").read_text()
                if before["containerID"].rpartition("/")[2] in groups:
                    process.kill()
        until(lambda: container()["restartCount"] > before["restartCount"], 120)
        until(lambda: container()["ready"] and self._answers(), 120)

    def close(self):
        if self._forwarder:
            self._forwarder.kill()
            self._forwarder.wait()

    def _forward(self):
        self.close()
        target = [f"service/{self.name}", f"{self._forwarded_port}:{self.port}"]
        command = ["kubectl", "--namespace", self.namespace.name, "port-forward", *target]
        self._forwarder = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        self.host, self.port = "127.0.0.1", self._forwarded_port

    def _answers(self):
        with contextlib.suppress(OSError), socket.create_connection((self.host, self.port), 1):
            return True
