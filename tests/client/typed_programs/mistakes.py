"""Each line with a comment is a mistake, which mypy must report with the code in that comment."""

from gateway_client import Blocking, Gateway


def report(gateway: Gateway[Blocking]) -> None:
    print(gateway.list_clusters())


async def main(either: Gateway) -> None:
    blocking, asynchronous = Gateway(), Gateway(asynchronous=True)
    await blocking.list_clusters()  # error: misc
    asynchronous.stop_cluster("etl")  # error: unused-coroutine
    print(asynchronous.get_cluster("etl").name)  # error: attr-defined
    print(blocking.get_cluster("etl").state)  # error: attr-defined
    blocking.new_cluster().scale("two")  # error: arg-type
    blocking.get_job("etl").wait(time_limit=5)  # error: call-arg
    either.get_job(7)  # error: arg-type
    report(asynchronous)  # error: arg-type
    Gateway(time_limit=5)  # error: call-overload
    list((await asynchronous.get_job("etl")).follow_logs())  # error: call-overload
