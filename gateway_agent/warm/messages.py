"""What the gateway tells a spare. A spare may be of an earlier release, so keys only get added."""

from __future__ import annotations

from typing import TypedDict

from ..messages import LinkSettings

ORDER_FILE = "spare.json"


class SpareOrder(TypedDict):
    link: LinkSettings
    """Its token is the spare's secret, and it names no cluster."""
    name: str
    function: str
    environment: dict[str, str]
    """This and `function` are those of a `WarmUp`."""


class Assignment(TypedDict):
    """The member that a spare is to become."""

    files: dict[str, str]
    """In base64. The member's ticket is among them."""
    script: str
    environment: dict[str, str]
    agent: str
    """The digest of the agent that the files are for."""
