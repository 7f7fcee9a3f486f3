"""Sends content of any size to the gateway, in parts, so that a break costs only one part."""

from __future__ import annotations

from collections.abc import Callable

from .requests import Gateway, Refused

_PART_SIZE = 8 * 1024**2
_SMALLEST_PART = 1024**2


def upload(gateway: Gateway, sha256: str, size: int, read: Callable[[int, int], bytes]) -> None:
    """`read` is given a position, and returns so many bytes from there or else the rest."""
    state, part_size = (
        gateway.call("POST", "/uploads", {"sha256": sha256, "size": size}),
        _PART_SIZE,
    )
    while not state["is_complete"]:
        part = read(offset := state["received"], part_size)
        if len(part) != min(part_size, size - offset):
            raise OSError("a file changed while it was being sent")
        try:
            state = gateway.call("PUT", f"/uploads/{sha256}?offset={offset}", part)
        except Refused as refusal:
            if refusal.status != 413 or part_size == _SMALLEST_PART:
                raise
            part_size = _SMALLEST_PART  # A proxy in between allows only small requests.
