import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

from ..waiting import until
from . import DASK_IMAGE, GATEWAY_IMAGE, NODE_IP, NODE_NAME, SPARK_IMAGE
from .cgroups import child_cgroups
from .credentials import write_credentials
from .images import write_images

REPOSITORY = Path(__file__).parents[3]
TOOLS = REPOSITORY / ".cache/kubernetes"
PATH = f"{TOOLS}/bin:/usr/sbin:/usr/bin:/sbin:/bin"
UNSHARE = "unshare --net --mount --pid --cgroup --uts --ipc --fork --kill-child --mount-proc"


def main(command):
    if os.geteuid():
        sys.exit("The Kubernetes rig needs root.")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    with tempfile.TemporaryDirectory(prefix="kubernetes-rig-") as directory:
        state = Path(directory)
        write_credentials(state)
        write_images(state / "images")
        with node(state) as init:
            environment = os.environ | {
                "PATH": f"{os.environ['PATH']}:{TOOLS}/bin",
                "KUBECONFIG": str(state / "admin.kubeconfig"),
                "no_proxy": "*",
                "TEST_RIG": str(state),
                "TEST_NODE_IP": NODE_IP,
                "TEST_DASK_IMAGE": DASK_IMAGE,
                "TEST_SPARK_IMAGE": SPARK_IMAGE,
                "TEST_GATEWAY_IMAGE": GATEWAY_IMAGE,
            }
            inside = ["nsenter", "--target", str(init.pid), "--net"]
            prepare([*inside, TOOLS / "bin/kubectl"], environment, state, init)
            return subprocess.call([*inside, *command], env=environment)


@contextlib.contextmanager
def node(state):
    with child_cgroups(state.name) as enter, (state / "init.log").open("w") as log:
        launcher = subprocess.Popen(
            [
                *UNSHARE.split(),
                "--propagation",
                "private",
                sys.executable,
                "-m",
                f"{__package__}.node",
                state,
            ],
            cwd=REPOSITORY,
            env={"PATH": PATH},
            preexec_fn=enter,
            start_new_session=True,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
        children = []
        try:
            until(lambda: (state / "contained").exists() or launcher.poll() is not None)
            assert launcher.poll() is None, (state / "init.log").read_text()
            children = psutil.Process(launcher.pid).children()
            yield children[0]
        finally:
            # The end of a namespace's first process ends everything in it.
            for process in children or [launcher]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
            launcher.wait()


def prepare(kubectl, environment, state, init):
    def ask(*words, text=None):
        done = subprocess.run(
            [*kubectl, *words], env=environment, input=text, capture_output=True, text=True
        )
        return done.stdout if done.returncode == 0 else ""

    def is_ready():
        assert init.is_running()
        found = json.loads(ask("get", "node", NODE_NAME, "-o", "json") or "{}")
        conditions = {c["type"]: c["status"] for c in found.get("status", {}).get("conditions", [])}
        return (
            conditions.get("Ready") == "True"
            and not found["spec"].get("taints")
            and (state / "imported").exists()
            and ask("get", "serviceaccount/default", "configmap/kube-root-ca.crt")
        )

    try:
        until(is_ready, 240)
    except AssertionError:
        for log in state.glob("*.log"):
            print(f"--- {log.name}", *log.read_text().splitlines()[-15:], sep="\n", file=sys.stderr)
        raise
    assert ask("create", "-f", "-", text=json.dumps(volumes(state)))


def volumes(state):
    """A few volumes for claims to bind to, since nothing here provisions them."""
    on_the_node = {"key": "kubernetes.io/hostname", "operator": "In", "values": [NODE_NAME]}
    items = []
    for number in range(6):
        (path := state / f"volume-{number}").mkdir()
        spec = {
            "capacity": {"storage": "1Gi"},
            "accessModes": ["ReadWriteOnce"],
            "local": {"path": str(path)},
            "nodeAffinity": {
                "required": {"nodeSelectorTerms": [{"matchExpressions": [on_the_node]}]}
            },
        }
        items.append(
            {
                "apiVersion": "v1",
                "kind": "PersistentVolume",
                "metadata": {"name": path.name},
                "spec": spec,
            }
        )
    return {"apiVersion": "v1", "kind": "List", "items": items}


sys.exit(main(sys.argv[1:]))
