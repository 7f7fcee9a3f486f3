"""Checks that a user may do what they ask."""

from .._errors import Forbidden, Invalid
from .._model import Cluster, Right
from .._text import is_one_line, shown
from ..models import User

LONGEST_REMARK = 500


def require_admin(user: User, to: str) -> None:
    if not user.admin:
        raise Forbidden(f"Only an admin may {to}.")


def require_right(user: User, cluster: Cluster, right: Right) -> None:
    rights = cluster.rights(user)
    if not rights:
        raise Forbidden(f"The cluster {cluster.name} belongs to somebody else.")
    if right not in rights:
        may = " and ".join(one for one in Right if one in rights)
        raise Forbidden(f"The cluster {cluster.name} is {cluster.owner}'s. You may only {may} it.")


def remark(field: str, text: str | None) -> str:
    """Return a user's reason or note as one line, or raise `Invalid`."""
    line = " ".join((text or "").split())
    if len(line) > LONGEST_REMARK or not is_one_line(line):
        raise Invalid(
            f"{field} takes up to {LONGEST_REMARK} printable characters, not {shown(line)}."
        )
    return line
