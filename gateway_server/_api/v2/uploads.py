"""Sending a job's large files ahead of it, in a way that can resume."""

from dataclasses import asdict

from aiohttp import web

from ..._blobs import CHUNK_SIZE
from ..._proxy import connection_of
from ...models import User
from ..context import Context
from ..models import uploads as models
from ..routing import Routes
from ..transfers import BYTES, body_pieces

routes = Routes("/api/v2")


@routes.add("POST", "/uploads")
async def begin_uploads(context: Context, user: User, body: models.NewUploads) -> models.UploadList:
    """Begin uploads, or learn how far they have come.

    Content that you already have on the gateway is complete at once. An upload counts toward your
    storage from now on. If no job takes it, it is deleted after an hour, or after a minute if you
    need the room.
    """
    uploads = await context.jobs.file_intake.begin_uploads(user.name, body.sizes)
    return models.UploadList(items=[models.UploadReport(**asdict(one)) for one in uploads])


@routes.add("PUT", "/uploads/{sha256}", upload=BYTES)
async def send_upload(
    context: Context, request: web.Request, user: User, sha256: str, query: models.UploadQuery
) -> models.UploadReport:
    """Send the content of an upload, or a part of it.

    Whole MiB are kept, even if the request breaks off, and so is the end of the content. Content
    that does not have its SHA-256 is deleted.
    """
    pieces = body_pieces(request, context.jobs.limits.files)
    connection_of(request).reserve(2 * CHUNK_SIZE)
    upload = await context.jobs.file_intake.upload(user.name, sha256, query.offset, pieces)
    return models.UploadReport(**asdict(upload))
