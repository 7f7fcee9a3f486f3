from ..job.engine import JobEngine


class ShoutJob(JobEngine):
    def prepare(self, member, environment):
        environment["SHOUT_VOLUME"] = str(self.orders["engine_arguments"].get("volume", 1))


ENGINE = ShoutJob
