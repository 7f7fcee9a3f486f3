"""A real single-node Kubernetes, in namespaces and cgroups of its own. It needs root.

    python -m tests.rigs.kubernetes COMMAND...

runs the command in the node's network, with KUBECONFIG and the TEST_ variables set. The
containment guards against accidents; it is no security boundary.
"""

NODE_NAME = "rig"
NODE_IP = "10.200.0.2"
POD_RANGE = "10.244.0.0/24"
SERVICE_RANGE = "10.96.0.0/24"
DASK_IMAGE = "localhost/dask:1"
GATEWAY_IMAGE = "localhost/cluster-gateway:1"
SPARK_IMAGE = "localhost/spark:1"
PAUSE_IMAGE = "localhost/pause:1"
