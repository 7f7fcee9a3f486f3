import json
from dataclasses import replace

from traitlets import Unicode

from gateway_server._engines import Engine, link_files


def small_number(value):
    if str(value) not in ("1", "2", "3"):
        raise ValueError("takes 1, 2 or 3")
    return int(value)


class ShoutEngine(Engine):
    name = "shout"
    title = "Shout"
    agent_package = f"{__package__}.agent"
    cluster_arguments = {"times": small_number}
    job_arguments = {"volume": small_number}
    takes_several_groups = False

    mark = Unicode("!", help="What ends each answer.").tag(config=True)

    def admit_cluster(self, spec, config, arguments, *, is_for_job):
        return replace(spec, engine_arguments={"ending": self.mark * arguments.get("times", 1)})

    def scheduler_shape(self, cluster, api):
        identity, files = cluster.credentials.scheduler, link_files(cluster, api)
        return self.agent.shape(cluster, None, identity, "shout.scheduler", files)

    def worker_shape(self, cluster, group):
        files = {"shout.json": json.dumps(cluster.spec.engine_arguments).encode()}
        return self.agent.shape(cluster, group, cluster.credentials.worker, "shout.worker", files)

    def connect_example(self, *, is_for_job):
        return "answer = shout({cluster}, 'hello')"
