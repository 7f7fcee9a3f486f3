# A gateway on a Slurm login node. Set the variable that it reads.
# docs/how-to/admins/batch-queues.md has the sudo rule that it needs.
import os

from gateway_server.options import Integer, Options, Select, Size, String

c.Proxy.address = ":8000"
c.DaskGateway.backend_class = "slurm"

# Its names must be Unix accounts.
c.DaskGateway.authenticator_class = "oidc"
c.OIDCAuthenticator.issuer = "https://login.example.org"
c.OIDCAuthenticator.client_id = "cluster-gateway"
c.OIDCAuthenticator.client_secret = os.environ["GATEWAY_CLIENT_SECRET"]

c.SlurmClusterConfig.scheduler_queue = "long"
c.SlurmClusterConfig.scheduler_walltime = "3 days"
c.SlurmClusterConfig.walltime = "4 hours"
c.SlurmClusterConfig.scheduler_setup = c.SlurmClusterConfig.worker_setup = "module load dask"
c.SlurmClusterConfig.interface = "ib0"
c.SlurmClusterConfig.local_directory = "$TMPDIR"

# Each worker group chooses these for itself.
c.Backend.cluster_options = Options(
    String("account", label="Account to charge"),
    Select("queue", ["compute", "gpu"], label="Partition"),
    Integer("worker_cores", 4, min=1, max=64, label="Cores of each job"),
    Size("worker_memory", "16 GiB", max="240 GiB", label="Memory of each job"),
    Integer("worker_gpus", 0, min=0, max=4, label="GPUs of each job"),
    Integer("worker_processes", 1, min=1, max=16, label="Dask processes in each job"),
)
c.Quotas.user = {"clusters": 3, "cores": 512, "gpus": 8}
