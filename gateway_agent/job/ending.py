"""How a job's program ended, as its driver reports it."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from urllib.parse import urlencode

LONGEST_CAUSE = 1000
"""The most bytes of a cause that the gateway keeps."""
MOST_ITEMS = 10_000
"""Of one map."""
FAILURE_FILE = "failure.json"
"""In this file, `call` leaves the driver a failure's `cause` and `is_final`."""


@dataclass
class Ending:
    """The gateway's model of the same name explains the fields."""

    exit_status: int | None = None
    problem: str | None = None
    format: str | None = None
    result_size: int | None = None
    has_run: bool = True
    is_final: bool = False
    is_out_of_memory: bool = False
    cause: str = ""
    """This travels as the body, because it is the user's text and proxies log URLs."""

    def query(self) -> str:
        fields = {name: value for name, value in asdict(self).items() if value is not None}
        del fields["cause"]
        return urlencode(fields)
