"""The user on whose behalf a request is made."""

from collections.abc import Iterable
from dataclasses import dataclass

from ._text import is_one_line, normal_name

__all__ = ["User"]

_LONGEST_NAME = 255
SERVICE_PREFIX = "service:"


@dataclass(frozen=True, init=False)
class User:
    """A user, as an authenticator returns it and an options handler receives it.

    `name` and each of `groups` lose their outer spaces and are brought to Unicode's composed form;
    letter case is kept. A name must have 1 to 255 characters on one line, or `ValueError` is
    raised. A group that is not one line is dropped. `admin` says whether the user may see and stop
    everybody's clusters. A `User` is immutable and hashable.
    """

    name: str
    groups: frozenset[str]
    admin: bool

    def __init__(self, name: str, groups: Iterable[str] = (), admin: bool = False) -> None:
        if not name.strip() or len(name) > _LONGEST_NAME or not is_one_line(name):
            raise InvalidUserName(
                f"A user name has 1 to {_LONGEST_NAME} characters, "
                "with no line breaks or control characters."
            )
        object.__setattr__(self, "name", normal_name(name))
        usable = (group for group in map(str, groups) if is_one_line(group))
        object.__setattr__(self, "groups", frozenset(map(normal_name, usable)))
        object.__setattr__(self, "admin", bool(admin))


class InvalidUserName(ValueError):
    pass
