# Dask and Spark on Kubernetes, with what SparkApplication manifests may ask for.
# Settings that the gateway itself needs there are in kubernetes.py.
from gateway_server.options import Float, Integer, Mapping, Options, Select, Size, String

c.DaskGateway.backend_class = "kubernetes"
c.Backend.api_url = "https://gateway.example.org"

# An image with Java 17, Spark 4 and Python. Its account must be the pods' user.
c.Backend.engines = {
    "dask": {},
    "spark": {
        "image": "registry.example.org/data/spark:4",
        "python": "python3",
        "security_context": {"runAsUser": 185, "runAsGroup": 185},
    },
}

REGISTRY = "registry.example.org/"
# Not hostPath, and not secret: other people's clusters have their keys in this namespace.
VOLUME_KINDS = {"emptyDir", "configMap", "persistentVolumeClaim"}


def settings(chosen):
    if chosen.image and not chosen.image.startswith(REGISTRY):
        raise ValueError(f"Images must come from {REGISTRY}.")
    for name, volume in chosen.volumes.items():
        if not set(volume) <= {"name", *VOLUME_KINDS}:
            raise ValueError(f"The volume {name} must be one of {sorted(VOLUME_KINDS)}.")
    given = {
        **chosen,
        "volumes": list(chosen.volumes.values()),
        "volume_mounts": list(chosen.volume_mounts.values()),
    }
    return {name: value for name, value in given.items() if value}


c.Backend.cluster_options = Options(
    Float("worker_cores", 1, min=0.05, max=16),
    Float("worker_cores_limit", 0, min=0, max=16, label="Core limit (0: the cores)"),
    Size("worker_memory", "2 GiB", max="64 GiB"),
    Integer("worker_gpus", 0, min=0, max=4),
    String("image"),
    Select("image_pull_policy", ["IfNotPresent", "Always", "Never"]),
    Select("service_account", [("none", ""), "spark"]),
    Mapping("volumes"),
    Mapping("volume_mounts"),
    handler=settings,
)
