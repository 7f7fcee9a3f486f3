from typing import Annotated, Literal

from pydantic import Field

from ..._model import ResultFormat
from .common import PageSize, Position, Reply
from .jobs import JobQuery


class OutputsQuery(JobQuery):
    limit: PageSize = 1000
    cursor: str = ""


class OutputQuery(JobQuery):
    path: str


class OutputReport(Reply):
    path: str
    """That of a map's item begins with the item's index, as in `3/out.csv`."""
    size: int


class OutputPage(Reply):
    items: list[OutputReport]
    next: str | None


class ItemsQuery(JobQuery):
    cursor: Position = 0
    """Only the items that have ended since the page that gave this as `cursor`."""
    limit: PageSize = 1000
    only_failed: bool = False
    with_data: bool = False


class ItemReport(Reply):
    index: Annotated[int, Field(ge=0)]
    status: Literal["done", "failed"]
    failure: str | None
    attempt: int
    """The attempt whose log has the item's output."""
    format: ResultFormat | None
    """That of its result or, if a callable has failed, of the exception. Null if it has none."""
    size: int
    data: str | None
    """With `with_data`, a small result in base64. A large one must be fetched by itself."""


class ItemPage(Reply):
    items: list[ItemReport]
    cursor: int
    """Where to go on from. More may come until the map has ended and a page is empty."""
