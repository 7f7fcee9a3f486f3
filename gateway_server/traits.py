"""Trait types for settings, shared by the gateway's sections and by backends."""

import json
import shlex
from collections.abc import Mapping, Set
from typing import Any, TypeVar

from traitlets import HasTraits, TraitError, TraitType

from ._text import normal_name, shown
from ._units import format_size, parse_cores, parse_duration, parse_size

__all__ = ["Command", "Cores", "Duration", "Environment", "Names", "Size", "format_size"]

_Value = TypeVar("_Value")

# Linux refuses to start a program with one variable of 128 KiB or more.
_LONGEST_VARIABLE = 100 * 1024


class _Parsed(TraitType[_Value, Any]):
    def parse(self, value: object) -> _Value:
        raise NotImplementedError

    def validate(self, obj: HasTraits, value: object) -> _Value:
        try:
            return self.parse(value)
        except ValueError as error:
            raise TraitError(f"{self.name} {error}.") from None


class _ParsedDict(_Parsed[dict[str, _Value]]):
    def make_dynamic_default(self) -> dict[str, _Value]:
        return {}

    def from_string(self, s: str) -> Any:
        try:
            return json.loads(s)
        except ValueError:
            raise TraitError(f"{self.name} takes a JSON object on the command line.") from None


class Size(_Parsed[int]):
    """A setting in bytes, given as a number or as text.

    `2 GiB`, `2Gi` and `2 G` are binary, and `2 GB` is decimal. Letter case and spaces are free. As
    with every trait here, a bad value raises a `TraitError` that names the setting.
    """

    info_text = "size"

    def parse(self, value: object) -> int:
        return parse_size(value)


class Cores(_Parsed[float]):
    """A setting that is a positive number of cores, to the millicore. `500m` is half a core."""

    info_text = "cores"

    def parse(self, value: object) -> float:
        return parse_cores(value)


class Duration(_Parsed[float]):
    """A setting in seconds, given as a number or as text such as `60 minutes` or `1h 30m`.

    With `.tag(positive=True)`, 0 is refused.
    """

    info_text = "duration"

    def parse(self, value: object) -> float:
        seconds = parse_duration(value)
        if not seconds and self.metadata.get("positive"):
            raise ValueError("must be more than 0")
        return seconds


class Command(_Parsed[list[str]]):
    """A setting that is a program and its arguments.

    It is given as a list of words, or as one string that is split as a shell would. Its value is
    always a list. With `allow_none=True` it may be empty.
    """

    info_text = "command"

    def parse(self, value: object) -> list[str]:
        if self.allow_none and not value:
            return []
        try:
            words = shlex.split(value) if isinstance(value, str) else value
        except ValueError:
            raise ValueError(f"has a quote that is not closed: {shown(value)}") from None
        if isinstance(words, list | tuple) and words and all(_fits_a_process(w) for w in words):
            return list(words)
        raise ValueError(f"takes a command, as text or a list of words, not {shown(value)}")


class Names(_Parsed[list[str]]):
    """A setting that is a list of names, such as of users.

    It is given as a list, a set, or one string with commas between the names. Outer spaces and
    empty names are dropped.
    """

    info_text = "names"

    def make_dynamic_default(self) -> list[str]:
        return []

    def parse(self, value: object) -> list[str]:
        names = value.split(",") if isinstance(value, str) else value
        if isinstance(names, list | tuple | Set) and all(isinstance(n, str) for n in names):
            return [normal_name(name) for name in names if name.strip()]
        raise ValueError(f"takes a list of names, not {shown(value)}")


class Environment(_ParsedDict[str]):
    """A setting that maps the names of environment variables to their values.

    Numbers and booleans become text. A variable may have up to 100 KiB, and no NUL character.
    """

    info_text = "dict"

    def parse(self, value: object) -> dict[str, str]:
        if not isinstance(value, Mapping):
            raise ValueError(f"takes a mapping of names to values, not {type(value).__name__}")
        return {name: _variable_text(name, item) for name, item in value.items()}


def _variable_text(name: object, value: object) -> str:
    if not (isinstance(name, str) and name and _fits_a_process(name) and "=" not in name):
        raise ValueError(f"cannot have a variable named {shown(name)}")
    # The value stays out of the message: it may be a secret.
    if not isinstance(value, str | int | float):
        raise ValueError(f"takes text or a number for {shown(name)}, not {type(value).__name__}")
    if not _fits_a_process(f"{name}={value}"):
        limit = format_size(_LONGEST_VARIABLE)
        raise ValueError(f"takes up to {limit} with no NUL character for {shown(name)}")
    return str(value)


def _fits_a_process(word: object) -> bool:
    return isinstance(word, str) and "\0" not in word and len(word.encode()) <= _LONGEST_VARIABLE
