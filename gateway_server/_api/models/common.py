from datetime import UTC, datetime
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

Count = Annotated[int, Field(ge=0)]
Position = Annotated[int, Field(ge=0, lt=2**63)]
Cursor = Annotated[str, Field(pattern=r"^[0-9]{1,12}\.[0-9]{1,9}-[0-9a-f]+$")]
PageSize = Annotated[int, Field(ge=1, le=1000)]


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class Reply(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class Error(Reply):
    error: str
    code: str


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
