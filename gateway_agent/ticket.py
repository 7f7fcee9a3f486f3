"""The secret with which one member fetches its cluster's software, and uses the relay."""

from __future__ import annotations

import hmac
import json
import os
from pathlib import Path

from .messages import LinkSettings

TICKET_FILE = "ticket.json"
"""It holds `LinkSettings`, whose token is the key of all the cluster's tickets.

A joined worker must be revocable, so its file has no key, and its own `ticket` instead.
"""


def ticket_of(key: str, member: str) -> str:
    return hmac.digest(key.encode(), member.encode(), "sha256").hex()


def own_link(files: Path) -> tuple[LinkSettings, str]:
    """Return the settings with which this member speaks for itself, and its path in the API."""
    return link_of(files, own_name())


def link_of(files: Path, member: str) -> tuple[LinkSettings, str]:
    settings = json.loads((files / TICKET_FILE).read_bytes())
    settings["token"] = settings.get("ticket") or ticket_of(settings["token"], member)
    return settings, f"members/{settings['cluster']}/{member}"


def own_name() -> str:
    return os.environ["CLUSTER_GATEWAY_MEMBER"]
