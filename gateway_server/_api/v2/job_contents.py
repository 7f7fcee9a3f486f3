"""What jobs leave behind: outputs, and the items of maps."""

from aiohttp import web

from ..._errors import Forbidden
from ...models import User
from ..context import Context
from ..job_contents import item_index, item_page, output_page
from ..models import job_contents as models
from ..models.jobs import JobQuery
from ..routing import Routes
from ..transfers import AS_ATTACHMENT, BYTES, RESUMING, download

routes = Routes("/api/v2")


@routes.add("GET", "/jobs/{job}/outputs")
async def list_outputs(
    context: Context, user: User, job: str, query: models.OutputsQuery
) -> models.OutputPage:
    """The files that the job has kept so far, in the order of their paths."""
    return await output_page(context, await _own_key(context, user, job, query), query)


@routes.add("GET", "/jobs/{job}/output", {200: BYTES, 206: BYTES}, RESUMING)
async def get_output(
    context: Context, request: web.Request, user: User, job: str, query: models.OutputQuery
) -> web.StreamResponse:
    """One of those files."""
    key = await _own_key(context, user, job, query)
    return await download(
        request, await context.job_outputs.content(key, query.path), AS_ATTACHMENT
    )


@routes.add("GET", "/jobs/{job}/items")
async def list_items(
    context: Context, user: User, job: str, query: models.ItemsQuery
) -> models.ItemPage:
    """The items of a map that have ended, in the order in which they did.

    A page may be shorter than `limit` although more follow.
    """
    if query.with_data:
        return await item_page(context, await _own_key(context, user, job, query), query)
    return await item_page(context, (await context.jobs.get(user, job, query.owner)).key, query)


@routes.add("GET", "/jobs/{job}/items/{index}", {200: BYTES, 206: BYTES}, RESUMING)
async def get_item_result(
    context: Context, request: web.Request, user: User, job: str, index: str, query: JobQuery
) -> web.StreamResponse:
    """The result of an item that has ended, in the format that the list names."""
    key = await _own_key(context, user, job, query)
    content = await context.map_items.content(key, item_index(index))
    return await download(request, content, AS_ATTACHMENT)


async def _own_key(context: Context, user: User, job_id: str, query: JobQuery) -> str:
    job = await context.jobs.get(user, job_id, query.owner)
    if user.name != job.owner:
        raise Forbidden("Only its owner may fetch a job's outputs and results.")
    return job.key
