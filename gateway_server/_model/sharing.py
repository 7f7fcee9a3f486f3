"""Who may do what with a cluster."""

import hmac
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

from ..models import User


class Right(StrEnum):
    VIEW = "view"
    """To see the cluster's report, members, events, logs and dashboard."""
    USE = "use"
    """To run code on the cluster, and to scale it."""
    STOP = "stop"
    MANAGE = "manage"
    """To change the cluster's shares, lease and dashboard link."""


@dataclass(frozen=True, slots=True)
class Share:
    kind: Literal["user", "group"]
    name: str
    access: Literal["view", "use"]
    granted_at: float

    @property
    def rights(self) -> set[Right]:
        return {Right.VIEW, Right(self.access)}

    def covers(self, user: User) -> bool:
        return self.name == user.name if self.kind == "user" else self.name in user.groups

    def link_secret(self, owners_secret: str) -> str:
        """Return the secret of this share's own dashboard link, which ends with the share."""
        share = repr((self.kind, self.name, self.granted_at)).encode()
        return hmac.digest(owners_secret.encode(), share, "sha256")[:16].hex()
