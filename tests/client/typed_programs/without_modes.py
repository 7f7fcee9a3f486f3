"""Programs that name no mode, as those written for the first release do, must still pass."""

from typing import Any, assert_type

from gateway_client import Blocking, ClusterReport, Gateway, GatewayCluster, Job


def names(gateway: Gateway) -> list[str]:
    return [report.name for report in gateway.list_clusters()]


async def grow(cluster: GatewayCluster, job: Job) -> None:
    await cluster.scale(2)
    await job.wait()
    async for piece in job.follow_logs():
        print(piece)


class SiteGateway(Gateway):
    def __init__(self, asynchronous: bool = False) -> None:
        super().__init__("https://gateway.example.org", asynchronous=asynchronous)

    def events(self, cluster_name: str) -> Any:
        return super().events(cluster_name.lower())


class SiteCluster(GatewayCluster):
    def double(self) -> Any:
        return self.scale(2 * len(self.scheduler_info["workers"]))


class TypedGateway(Gateway[Blocking]):
    def latest(self) -> ClusterReport:
        return self.list_clusters()[-1]


async def main(is_asynchronous: bool) -> None:
    names(Gateway())
    names(SiteGateway())
    names(Gateway(asynchronous=is_asynchronous))
    gateway = Gateway(asynchronous=True)
    await grow(await gateway.new_cluster(), await gateway.get_job("etl"))
    await SiteGateway(asynchronous=True).list_clusters()
    await GatewayCluster.from_name("etl", asynchronous=True).scale(1)
    await SiteCluster(asynchronous=True).scale(1)
    SiteCluster(n_workers=1).double()
    assert_type(SiteCluster.from_name("etl"), SiteCluster)
    assert_type(TypedGateway().new_cluster(), GatewayCluster[Blocking])
    Gateway.list_clusters(gateway, "running")
