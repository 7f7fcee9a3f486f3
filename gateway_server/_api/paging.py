"""What the lists of clusters and of jobs have in common."""

from .._errors import Invalid
from .._services import require_admin
from .._text import is_one_line, normal_name
from ..models import User


def cursor(created_at: float, name: str) -> str:
    return f"{created_at!r}-{name}"


def position(cursor: str | None) -> tuple[float, str] | None:
    created_at, _, name = (cursor or "").partition("-")
    return (float(created_at), name) if cursor else None


def whose(user: User, owner: str | None, scope: str, things: str) -> str | None:
    """Return the owner whose records are to be listed, or None for everybody's."""
    owner = None if owner is None else normal_name(owner)
    if owner and not is_one_line(owner):
        raise Invalid("owner takes a user's name.")
    if owner is None and scope == "mine":
        return user.name
    if owner != user.name and scope != "shared":
        require_admin(user, f"list other people's {things}")
    return owner
