"""The lines with which the gateway shows that a log is not whole."""

from ._types import LogChunk

CUT = b"[cluster-gateway: earlier output was cut]\n"
CUT_FOR_STORAGE = b"[cluster-gateway: earlier output was cut, since your jobs' storage is full]\n"


def gap(skipped: int | None) -> bytes:
    if skipped is None:
        return b"[cluster-gateway: some output may be missing here]\n"
    return b"[cluster-gateway: %d bytes of output were skipped here]\n" % skipped


def marked_tail(tail: LogChunk, limit: int) -> bytes:
    """Return at most `limit` bytes. A full tail counts as cut, since not all backends say so."""
    if not tail.data or (tail.skipped == 0 and len(tail.data) < limit):
        return tail.data
    return CUT + tail.data[len(CUT) - limit :]


def lost(why: str) -> bytes:
    return f"[cluster-gateway: this log could not be saved. {why}]\n".encode(errors="replace")
