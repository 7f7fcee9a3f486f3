"""What a driver reports of its program's end, and the reason that users read of it."""

import re
import signal
from collections.abc import AsyncIterable
from typing import Annotated

from pydantic import BaseModel, Field

from gateway_agent.job.ending import LONGEST_CAUSE

from .._model import DONE, Cluster, Mask, Reason, ResultFormat
from .._text import how_it_exited
from .._units import format_size

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_CRASHES = (signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGABRT)


class Ending(BaseModel):
    """Drivers outlive upgrades: a new field needs a default, and unknown ones are ignored.

    With a `format`, the request's body is the result. Without one, it may be a failure's cause.
    """

    exit_status: int | None = Field(None, ge=-255, le=255)
    problem: Annotated[str, Field(max_length=64)] | None = None
    """`time_limit`, `result_too_large`, `outputs_lost`, or one of the engine's `job_problems`."""
    format: ResultFormat | None = None
    result_size: int | None = Field(None, ge=0, lt=2**63)
    """The size of a result that was too large."""
    has_run: bool = True
    """Whether the program was started at all. If not, the exit status is the driver's choice."""
    is_final: bool = False
    """Whether another attempt would fail in the same way."""
    is_out_of_memory: bool = False


async def read_cause(body: AsyncIterable[bytes], mask: Mask) -> str:
    data = b""
    async for piece in body:
        if len(data := data + piece) > LONGEST_CAUSE:
            break
    return as_sentence(data, mask)


def as_sentence(data: bytes, mask: Mask) -> str:
    """Return the beginning of a driver's text as one printable sentence, or an empty string."""
    text = _COLOUR.sub("", data[:LONGEST_CAUSE].decode(errors="ignore"))
    line = " ".join("".join(letter if letter.isprintable() else " " for letter in text).split())
    if line and len(data) >= LONGEST_CAUSE:
        return mask.hide_in_text(f"{line}...")
    line = mask.hide_in_text(line)
    return line if not line or line.endswith((".", "?", "!")) else f"{line.rstrip(';:,')}."


def exit_reason(ending: Ending, status: int, cause: str, run: Cluster) -> Reason:
    driver = run.primary_id
    if status == 0:
        return Reason(DONE, "The job is done.", False, driver, 0)
    if cause and not ending.has_run:
        return Reason("program_failed", cause, True, driver, status)
    message = f"{cause} The job's program {how_it_exited(status)}".strip()
    if ending.is_out_of_memory:
        size = format_size(run.spec.scheduler.resources.memory)
        lack = f"The job ran out of memory. Its driver has {size}; raise driver_memory."
        return Reason("out_of_memory", f"{lack} {message}.", True, driver, status)
    return Reason("program_failed", f"{message}.{_meaning(status)}", True, driver, status)


def too_large(size: int | None, largest: int) -> str:
    result = "The job's result" if size is None else f"The job's result of {format_size(size)}"
    if size is not None and size <= largest:
        return f"{result} was refused by a proxy in front of the gateway."
    return f"{result} is larger than {format_size(largest)}."


def _meaning(status: int) -> str:
    """Explain an end by a signal. A shell reports one as 128 plus the signal's number."""
    number = -status if status < 0 else status - 128
    if number == signal.SIGKILL:
        return " It may have run out of memory; if so, raise driver_memory."
    if number in _CRASHES:
        return f" That is a crash in compiled code: {str(signal.strsignal(number)).lower()}."
    return ""
