"""Tells whether two copies of the agent have the same code."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from importlib import resources
from typing import Any


def agent_digest() -> str:
    """Return the digest of this copy, which may be a directory or an archive."""
    digest = hashlib.sha256()
    for source in _sources(resources.files(__package__)):
        digest.update(hashlib.sha256(source).digest())
    return digest.hexdigest()


def _sources(directory: Any) -> Iterator[bytes]:
    for entry in sorted(directory.iterdir(), key=lambda one: one.name):
        if entry.is_dir():
            yield from _sources(entry)
        elif entry.name.endswith(".py"):
            yield entry.read_bytes()
