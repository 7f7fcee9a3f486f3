"""The secrets that a job or a cluster names, and hiding their values in what it says."""

import base64
import functools
import json
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from urllib.parse import quote, quote_plus

from .._errors import Invalid
from .._text import is_one_line, normal_name, shown
from .._units import format_size

LARGEST_SECRET = 64 * 1024
# Some backends carry all of a member's files in one object of a fixed size.
_LARGEST_TOGETHER = 128 * 1024
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,99}")
_LONGEST_GROUP = 255
_HIDDEN = b"***"
# Shorter parts of a value, such as a brace on a line of its own, are found in any log.
_SHORTEST_PART = 8
_MOST_PARTS = 200
# A program that has read a key file in JSON prints its fields in another arrangement.
_JSON_FIELD = re.compile(rb'": *"([^"]{16,})"')
_LONGEST_HELD = 4 * LARGEST_SECRET
_MOST_HEARD, _LARGEST_HEARD = 200, 2 * _LARGEST_TOGETHER
# The line that stands where output is missing. A value may have been cut in two there.
_GAP = re.compile(rb"^(\[cluster-gateway: [^\n]{0,200}\]\n)", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class SecretName:
    name: str
    """In upper case."""
    group: str | None = None
    """None for one of the user's own."""

    @classmethod
    def parse(cls, text: str) -> "SecretName":
        """Read `NAME` or `group/NAME`."""
        group, _, name = text.rpartition("/")
        if not _NAME.fullmatch(name.strip()):
            raise Invalid(
                "A secret's name has up to 100 letters, digits and underscores, and starts with no "
                "digit, as in DB_PASSWORD. For a group's, write GROUP/NAME."
            )  # The text is not repeated, since it may be the value.
        if len(group) > _LONGEST_GROUP or not is_one_line(group):
            raise Invalid(f"There can be no group {shown(group)}.")
        return cls(name.strip().upper(), normal_name(group) or None)

    def __str__(self) -> str:
        return f"{self.group}/{self.name}" if self.group else self.name


@dataclass(frozen=True, slots=True)
class SecretUse:
    """How a secret reaches members: in a variable, or in a file whose path is in that variable."""

    secret: SecretName
    variable: str
    as_file: bool = False

    @classmethod
    def parse(cls, variable: str | None, secret: str, *, as_file: bool) -> "SecretUse":
        name = SecretName.parse(secret)
        variable = (secret.rpartition("/")[2] if variable is None else variable).strip()
        if not _NAME.fullmatch(variable) or variable.startswith("CLUSTER_GATEWAY_"):
            raise Invalid(f"A secret cannot go into a variable called {shown(variable)}.")
        return cls(name, variable, as_file)


@dataclass(frozen=True, slots=True)
class SecretValue:
    """A secret as it was when a cluster or a run was made."""

    use: SecretUse | None
    """None if members do not get it, but could come to print it."""
    in_base64: str = field(repr=False)

    @classmethod
    def of(cls, use: SecretUse, value: bytes) -> "SecretValue":
        if b"\0" in value and not use.as_file:
            raise Invalid(f"The secret {use.secret} has a NUL byte. Give it in secret_files.")
        return cls(use, base64.b64encode(value).decode())

    @property
    def value(self) -> bytes:
        return base64.b64decode(self.in_base64)


def require_deliverable(secrets: Iterable[SecretValue]) -> None:
    if sum(len(secret.value) for secret in secrets) > _LARGEST_TOGETHER:
        most = format_size(_LARGEST_TOGETHER)
        raise Invalid(f"The secrets of one job or cluster may take {most} together.")


def with_heard(
    own: tuple[SecretValue, ...], heard: Iterable[SecretValue]
) -> tuple[SecretValue, ...]:
    """Add values that members do not get, but could print. Past a bound, the oldest make way."""
    given = [secret for secret in own if secret.use]
    others = [*(replace(one, use=None) for one in heard), *(o for o in own if not o.use)]
    known, kept, size = {secret.in_base64 for secret in given}, list[SecretValue](), 0
    for secret in dict.fromkeys(one for one in others if one.in_base64 not in known):
        if len(kept) < _MOST_HEARD and (size := size + len(secret.value)) <= _LARGEST_HEARD:
            kept.append(secret)
    return (*given, *kept)


class Mask:
    """Replaces secrets' values, in the forms in which programs commonly print them."""

    def __init__(self, secrets: Iterable[SecretValue]) -> None:
        self._forms, self._held = _all_forms(tuple(secrets)), b""

    def update(self, secrets: Iterable[SecretValue]) -> None:
        """Hide these from now on, and keep what is held back."""
        self._forms = _all_forms(tuple(secrets))

    def hide(self, data: bytes) -> bytes:
        for form in self._forms:
            data = data.replace(form, _HIDDEN)
        return data

    def hide_in_text(self, text: str) -> str:
        """Also hide the beginning of a value, where a message was cut short in the middle of it."""
        data = self.hide(text.encode(errors="replace"))
        for form in self._forms:
            if (start := data.rfind(form[:_SHORTEST_PART])) >= 0:
                end = start + len(os.path.commonprefix([data[start:], form]))  # noqa: RUF071
                if data[end:].startswith(b"..."):
                    data = data[:start] + _HIDDEN + data[end:]
        return data.decode(errors="replace")

    def hide_so_far(self, piece: bytes) -> bytes:
        """For a stream. An unfinished line is held back, since it may end in part of a value."""
        if not self._forms:
            return piece
        data = self._hide_beside_gaps(self.hide(self._held + piece))
        end = max(data.rfind(b"\n") + 1, data.rfind(b"\r") + 1, len(data) - _LONGEST_HELD)
        self._held = data[end:]
        return data[:end]

    def rest(self) -> bytes:
        """Return what is held back, once the stream has ended."""
        rest, self._held = self._held, b""
        return rest

    def _hide_beside_gaps(self, data: bytes) -> bytes:
        parts, reach = _GAP.split(data), len(self._forms[0])
        for at in range(1, len(parts), 2):
            before, after = parts[at - 1].removesuffix(b"\n"), parts[at + 1]
            if before:
                start = max(before.rfind(b"\n") + 1, len(before) - reach)
                parts[at - 1] = before[:start] + _HIDDEN + b"\n"
            if length := len(after[:reach].partition(b"\n")[0]):
                parts[at + 1] = _HIDDEN + after[length:]
        return b"".join(parts)


@functools.lru_cache(maxsize=32)
def _all_forms(secrets: tuple[SecretValue, ...]) -> list[bytes]:
    """Return the longest first."""
    values = [value for secret in secrets if (value := secret.value.strip())]
    lines = {line.strip() for value in values for line in value.splitlines()}
    for field_value in (one for value in values for one in _JSON_FIELD.findall(value)):
        lines |= {field_value, *field_value.split(rb"\n")}
    parts = sorted((line for line in lines if len(line) >= _SHORTEST_PART), key=len)
    forms = {form for value in values for form in _forms(value)}.union(parts[-_MOST_PARTS:])
    # Text is masked more than once, and a form within the mask itself would make it grow each time.
    return sorted((form for form in forms if form not in _HIDDEN), key=len, reverse=True)


def _forms(value: bytes) -> set[bytes]:
    text = value.decode(errors="replace")
    once = {*_escaped(text), repr(value)[2:-1]}
    # Dask logs the repr of an exception's repr.
    quoted = once.union(*map(_escaped, once))
    in_base64 = base64.b64encode(value).decode().rstrip("=")
    encoded = quote(value), quote(value, safe=""), quote_plus(value), in_base64
    return {value, *(form.encode() for form in (*quoted, *encoded, " ".join(text.split())) if form)}


def _escaped(text: str) -> set[str]:
    """Whether `repr` escapes an apostrophe depends on the text around it."""
    in_apostrophes = repr(text + '"')[1:-2]
    return {in_apostrophes, repr(text)[1:-1], json.dumps(text)[1:-1]}
