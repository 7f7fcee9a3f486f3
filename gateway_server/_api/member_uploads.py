"""The two routes with which a builder or a driver uploads, as `/uploads` lets a user do."""

from dataclasses import asdict
from typing import Annotated

from aiohttp import web
from pydantic import BaseModel, Field

from .._blobs import CHUNK_SIZE
from .._model import Cluster
from .._proxy import connection_of
from .._services import MemberUploads
from .models.uploads import Sha256, UploadQuery
from .parsing import read_body, read_query
from .transfers import body_pieces


class _NewUpload(BaseModel):
    sha256: Sha256
    size: Annotated[int, Field(ge=0)]


async def begin(
    request: web.Request, uploads: MemberUploads, record: Cluster, timeout: float
) -> web.Response:
    new = await read_body(request, _NewUpload, timeout)
    return web.json_response(asdict(await uploads.begin(record, new.sha256, new.size)))


async def send(
    request: web.Request, uploads: MemberUploads, record: Cluster, sha256: str
) -> web.Response:
    query, pieces = read_query(request, UploadQuery), body_pieces(request, uploads.largest)
    connection_of(request).reserve(2 * CHUNK_SIZE)
    return web.json_response(asdict(await uploads.write(record, sha256, query.offset, pieces)))
