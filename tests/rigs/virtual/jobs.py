"""What a user does with jobs, and what must then hold of them."""

import asyncio
from dataclasses import replace

from gateway_server._model import JobStatus, Program, Retries
from gateway_server._services import CreateRequest, JobFiles, JobRequest

from .site import USER


def request(statuses, *, after=(), retries=0, cluster=None, **more):
    """The program ends with each of `statuses` in turn. It writes its inputs, and then its id."""
    return JobRequest(
        id=None,
        title=None,
        program=Program("command", tuple(map(str, statuses)), {}, ()),
        after=tuple(after),
        engine=None,
        cluster=cluster or None,
        own_cluster=CreateRequest(workers=int(cluster is None)),
        max_workers=None,
        time_limit=0,
        failed_runs=Retries(retries, 3),
        failed_submissions=Retries(retries, 3),
        without_cluster=cluster is False,
        **more,
    )


async def submit(site, name, statuses, *, user=USER, **choices):
    asked = replace(request(statuses, **choices), id=name)
    await site.world.ask(lambda gateway: gateway.jobs.submit(user, asked, JobFiles()))


async def stop(site, name):
    job = await get(site, name)
    await site.world.ask(lambda gateway: gateway.jobs.stop(USER, job, None))


async def outcome(site, name, user=USER):
    """Waits for its end. The result of a job that is done, and otherwise its reason's code."""
    while (job := await get(site, name, user)).ended_at is None:
        await asyncio.sleep(2)
    ran = [attempt for other, attempt in site.world.programs_run if other == name]
    assert len(set(ran)) == len(ran), f"An attempt of {name} ran twice."
    assert all(job.attempts[number - 1].started_at for number in ran), "A run went unrecorded."
    if job.status is not JobStatus.DONE:
        return job.reason.code
    assert ran[-1] == len(job.attempts), f"{name} ran on after it was done."
    return await (await site.world.ask(lambda gateway: gateway.jobs.result(user, job))).read()


async def get(site, name, user=USER):
    return await site.world.ask(lambda gateway: gateway.jobs.get(user, name))
