"""Changing the software of a running cluster, and looking after builds."""

from aiohttp import web

from ..._errors import NotFound
from ...models import User
from ..build_reports import build_report, build_summary
from ..context import Context
from ..models import software as models
from ..models.clusters import BuildLogQuery, SoftwareChangeQuery, SoftwareChangeReport, WatchQuery
from ..reports import cluster_report
from ..routing import Routes, stream

routes = Routes("/api/v2")


@routes.add("GET", "/software")
async def get_software_offer(context: Context, user: User) -> models.SoftwareOffer:
    """Whether you may bring software, and the environments that the admin offers."""
    rules = context.builds.rules
    return models.SoftwareOffer(enabled=rules.is_enabled, environments=list(rules.environments))


@routes.add("PUT", "/clusters/{name}/software")
async def change_software(
    context: Context, user: User, name: str, query: SoftwareChangeQuery, body: models.NewSoftware
) -> SoftwareChangeReport:
    """Give a running cluster of yours other packages, other code, or both.

    A part that you leave out stays. If the reply names an `awaited_build`, nothing has changed yet:
    wait until that build is ready, and repeat the request. Otherwise the change has reached all
    members once the cluster's `software.applied` is at its `software.revision`.
    """
    change = await context.software_changes.change(
        user, name, body.request(), wait_in_line=query.wait_in_line
    )
    report = cluster_report(context, change.cluster, user)
    awaited = change.build.name if change.build else None
    return SoftwareChangeReport(**dict(report), awaited_build=awaited)


@routes.add("GET", "/builds")
async def list_builds(context: Context, user: User, query: models.BuildQuery) -> models.BuildList:
    """Your builds, newest first."""
    builds = await context.builds.list(user, query.owner)
    return models.BuildList(items=[build_summary(one, context.engines) for one in builds])


@routes.add("GET", "/builds/{build}")
async def get_build(
    context: Context, user: User, build: str, query: WatchQuery
) -> models.BuildReport:
    """One build, now or after its next change."""
    record = await context.builds.get(user, build)
    if (after := query.after) is not None:
        record = await context.registry.clusters.wait_for(
            record.name, lambda seen: seen.revision > after, query.wait
        )
    return build_report(await context.builds.with_result(record), context.engines)


@routes.add("GET", "/builds/{build}/logs", {200: "text/plain"})
async def get_build_log(
    context: Context, request: web.Request, user: User, build: str, query: BuildLogQuery
) -> web.StreamResponse:
    """The end of the installer's output."""
    record = await context.builds.get(user, build)
    if record.primary is None:
        raise NotFound("The build has no log yet.")
    chunks = context.logs.read(user.name, record, record.primary, query.tail, follow=query.follow)
    return await stream(request, "text/plain; charset=utf-8", chunks)


@routes.add("DELETE", "/builds/{build}")
async def delete_build(context: Context, user: User, build: str) -> models.BuildSummary:
    """Delete a build that no cluster uses. The next cluster with those packages builds anew."""
    found = await context.builds.with_result(await context.builds.get(user, build))
    await context.builds.delete(user, found.record)
    return build_summary(found, context.engines)
