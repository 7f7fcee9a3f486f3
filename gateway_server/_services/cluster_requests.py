"""A request for a cluster, and the checks that need nothing but the request."""

import hashlib
import json
import re
import unicodedata
from dataclasses import dataclass, field, fields
from typing import Any

from .._errors import Invalid
from .._model import DEFAULT_ENGINE, DEFAULT_GROUP, SecretUse, cluster_request_form
from .._text import shown
from ..traits import Environment
from .software_requests import SoftwareRequest

GENERATED_NAME = re.compile(r"[0-9a-f]{16}")
MOST_GROUPS = 10
_LONGEST_ALIAS = 100


@dataclass(frozen=True, slots=True)
class GroupRequest:
    options: dict[str, Any] = field(default_factory=dict)
    workers: int = 0


@dataclass(frozen=True, slots=True)
class CreateRequest:
    options: dict[str, Any] = field(default_factory=dict)
    alias: str | None = None
    workers: int = 0
    lease: bool = False
    groups: dict[str, GroupRequest] = field(default_factory=dict)
    engine: str = DEFAULT_ENGINE
    engine_arguments: dict[str, Any] = field(default_factory=dict)
    software: SoftwareRequest | None = None
    secrets: tuple[SecretUse, ...] = ()
    wait_in_line: bool = False
    tags: dict[str, str] = field(default_factory=dict)

    def digest(self) -> str:
        return hashlib.sha256(as_json(cluster_request_form(fields_of(self))).encode()).hexdigest()

    def checked_alias(self) -> str | None:
        if self.alias is None:
            return None
        alias = folded(self.alias)
        if not re.fullmatch(rf"\w[\w .@-]{{0,{_LONGEST_ALIAS - 1}}}", alias):
            raise Invalid(
                f"A cluster's alias starts with a letter or digit and has at most {_LONGEST_ALIAS} "
                f"letters, digits, spaces and '_.@-', unlike {shown(self.alias)}."
            )
        if GENERATED_NAME.fullmatch(alias):
            raise Invalid("An alias of 16 hexadecimal digits could be taken for a cluster's name.")
        return alias

    def checked_groups(self) -> dict[str, GroupRequest]:
        groups = {folded(name): group for name, group in self.groups.items()}
        if len(groups) < len(self.groups) or len(groups) > MOST_GROUPS:
            raise Invalid(f"A cluster has up to {MOST_GROUPS} groups, with different names.")
        for name in groups:
            # It goes into the names of a backend's objects.
            if not re.fullmatch(r"[a-z]([a-z0-9-]{0,18}[a-z0-9])?", name):
                raise Invalid(
                    "A group's name starts with a letter and has up to 20 letters, digits and "
                    f"inner hyphens, unlike {shown(name)}."
                )
        if groups and self.workers:
            raise Invalid("With groups, give the number of workers in each group.")
        return groups

    def counts(self) -> dict[str, int]:
        named = {name: group.workers for name, group in self.checked_groups().items()}
        return named or {DEFAULT_GROUP: self.workers}


def as_json(request: object) -> str:
    """Digests of this are stored. `asdict` gives the same, but slowly copies every item."""
    return json.dumps(request, default=fields_of, sort_keys=True)


def fields_of(record: Any) -> dict[str, Any]:
    return {one.name: getattr(record, one.name) for one in fields(record)}


def variables(field: str, given: object) -> dict[str, str]:
    try:
        return Environment().parse(given)
    except ValueError as error:
        raise Invalid(f"{field} {error}.") from None


def folded(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip().lower())
