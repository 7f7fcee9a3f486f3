"""Tags are pairs such as `project=apollo`, by which usage is split and budgets are kept."""

import re
from collections.abc import Mapping
from typing import TypeAlias

from .._text import is_one_line, normal_name, shown

Tags: TypeAlias = Mapping[str, str]

MOST_TAGS = 10
_LONGEST_VALUE = 64


def parse_tags(given: Mapping[str, object]) -> dict[str, str]:
    """Letter case does not count. The `ValueError` has a phrase that follows a setting's name."""
    if len(given) > MOST_TAGS:
        raise ValueError(f"takes up to {MOST_TAGS} tags")
    tags = {tag_name(name): _value(value) for name, value in given.items()}
    if len(tags) < len(given):
        raise ValueError("has one name twice")
    return dict(sorted(tags.items()))


def tag_name(given: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,31}", name := normal_name(given).lower()):
        raise ValueError(
            f"takes tags' names of up to 32 letters, digits and '_.-', not {shown(given)}"
        )
    return name


def _value(given: object) -> str:
    text = " ".join(normal_name(str(given)).lower().split())
    if not (isinstance(given, str | int) and 0 < len(text) <= _LONGEST_VALUE and is_one_line(text)):
        raise ValueError(
            f"takes tags' values of 1 to {_LONGEST_VALUE} characters, not {shown(given)}"
        )
    return text
