from typing import Annotated

from pydantic import Field

from .common import Reply, Request

Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
_Bytes = Annotated[int, Field(ge=0, lt=2**62)]


class NewUploads(Request):
    sizes: Annotated[dict[Sha256, _Bytes], Field(max_length=1001)]
    """The size in bytes of each of a job's large files, by its SHA-256 in hexadecimal."""


class UploadQuery(Request):
    offset: _Bytes = 0
    """Where in the content the body begins. It must not be past `received`."""


class UploadReport(Reply):
    sha256: str
    size: int
    received: int
    """How many bytes the gateway has. Send the rest from there."""
    is_complete: bool
    """Whether a job can name it."""


class UploadList(Reply):
    items: list[UploadReport]
