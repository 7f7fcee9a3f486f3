"""Loads a manifest, and tracks which fields have been read so that the others can be named."""

from __future__ import annotations

import contextlib
import difflib
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import yaml

from ..._errors import GatewayRequestError

_Value = TypeVar("_Value")

_LARGEST = 1024**2
_MOST_VALUES = 20_000
_DEEPEST = 32
_TAG = "tag:yaml.org,2002:"


class _Typed(str):
    """A number or a boolean as it was written. `010` and `no` are fine arguments."""

    value: Any


class _Loader(yaml.SafeLoader):
    """Refuses repeated keys and documents that are too large, and keeps scalars as written."""

    depth = values = 0

    def compose_node(self, parent: Any, index: Any) -> yaml.Node:
        self.depth += 1
        self.values += 1
        _check_limits(self.depth, self.values, 0)
        try:
            return super().compose_node(parent, index)
        finally:
            self.depth -= 1

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node, seen = super().compose_mapping_node(anchor), set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value.strip() in seen:
                raise yaml.YAMLError(f"line {key.start_mark.line + 1} repeats {key.value!r}")
            seen.add(key.value.strip())
        return node

    def construct_document(self, node: yaml.Node) -> object:
        # Aliases can make a few lines stand for billions of values.
        pending, values, size = [(node, 1)], 1, 0
        while pending:
            current, depth = pending.pop()
            if isinstance(current, yaml.ScalarNode):
                size += len(current.value)
            else:
                is_mapping = isinstance(current, yaml.MappingNode)
                parts = [p for pair in current.value for p in pair] if is_mapping else current.value
                pending += [(part, depth + 1) for part in parts]
                values += len(parts)
            _check_limits(depth, values, size)
        return super().construct_document(node)

    def typed(self, node: Any) -> _Typed:
        text = _Typed(self.construct_scalar(node))
        text.value = str(text)
        # What only looks like a number, or is none in JSON, stays text.
        with contextlib.suppress(ValueError, LookupError, OverflowError):
            if math.isfinite(value := yaml.SafeLoader.yaml_constructors[node.tag](self, node)):
                text.value = value
        return text


for _kinds, _constructor in (
    (("bool", "int", "float"), _Loader.typed),
    (("timestamp", "value", "merge"), _Loader.construct_yaml_str),
    (("binary", "set", "omap", "pairs"), _Loader.construct_undefined),
):
    for _kind in _kinds:
        _Loader.add_constructor(_TAG + _kind, _constructor)


def _check_limits(depth: int, values: int, size: int) -> None:
    if depth > _DEEPEST:
        raise yaml.YAMLError(f"it is nested more than {_DEEPEST} levels deep")
    if values > _MOST_VALUES:
        raise yaml.YAMLError(f"it has more than {_MOST_VALUES} values")
    if size > _LARGEST:
        raise yaml.YAMLError("it is larger than 1 MiB")


def documents_in(path: Path) -> tuple[bytes, list[Any]]:
    """Return a YAML file's content, and its documents. Their numbers and booleans stay text."""
    try:
        with path.open("rb") as file:
            content = file.read(_LARGEST + 1)
        _check_limits(0, 0, len(content))
        documents = [one for one in yaml.load_all(content, _Loader) if one is not None]
    except OSError as error:
        raise GatewayRequestError(f"Cannot read {str(path)!r}: {error.strerror}.") from None
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        cause = " ".join(re.sub(r'in "<byte string>", |:\n.*\n\s*\^', "", str(error)).split())
        raise GatewayRequestError(f"{path.name} cannot be read as YAML: {cause}") from None
    return content, documents


def load(path: Path) -> tuple[Section, list[str]]:
    """Return the file's application, and the kind and name of each other object in it."""
    objects = [one for document in documents_in(path)[1] for one in _objects_in(document)]
    if not all(isinstance(one, dict) for one in objects):
        raise GatewayRequestError(f"{path.name} must hold only Kubernetes objects.")
    # A lone object is taken for the application, so that its own fields get the blame.
    found = [one for one in objects if len(objects) == 1 or _is_a(one, "SparkApplication")]
    found = found or [one for one in objects if _is_a(one, "ScheduledSparkApplication")]
    if len(found) != 1:
        raise GatewayRequestError(f"{path.name} must hold one SparkApplication, not {len(found)}.")
    return Section(found[0], ""), [_title(one) for one in objects if one is not found[0]]


def _objects_in(document: Any) -> list[Any]:
    """Return a document's objects. `kubectl get` writes them as the items of a `List`."""
    if _is_a(document, "List") and isinstance(items := document.get("items"), list):
        return items
    return [document]


def _is_a(document: Any, kind: str) -> bool:
    return isinstance(document, dict) and str(document.get("kind")).strip().lower() == kind.lower()


def _title(fields: dict[Any, Any]) -> str:
    other = Section(fields, "Another object's ")
    kind = other.text("kind") or other.require("kind")
    name = other.section("metadata").text("name")
    return f"{kind}/{name}" if name else kind


class Section:
    """A mapping in a manifest. Reading a field checks its type and marks it as read."""

    def __init__(self, fields: dict[Any, Any], prefix: str) -> None:
        self._unread = {str(name): value for name, value in fields.items() if value is not None}
        self._prefix = prefix
        self._known_names: list[str] = []
        self._parts: list[Section] = []

    def path(self, name: str) -> str:
        return self._prefix + name

    def refuse(self, name: str, complaint: str) -> NoReturn:
        raise GatewayRequestError(f"{self.path(name)} {complaint}.")

    def require(self, name: str) -> NoReturn:
        """Raise the error for a required field that is missing."""
        near = difflib.get_close_matches(name, self._unread, n=1, cutoff=0.8)
        self.refuse(name, f"is required, and {near[0]} looks misspelt" if near else "is required")

    def text(self, name: str) -> str | None:
        value = self._take(name, str, "one value")
        return None if value is None else str(value).strip() or None

    def exact_text(self, name: str) -> str:
        return str(self._take(name, str, "one value") or "")

    def choice(self, name: str, *choices: str) -> str:
        """Read a field that takes one of `choices`, by default the first."""
        return self.optional_choice(name, *choices) or choices[0]

    def optional_choice(self, name: str, *choices: str) -> str | None:
        if (text := self.text(name)) is None:
            return None
        found = next((choice for choice in choices if choice.lower() == text.lower()), None)
        return found or self.refuse(name, f"takes one of {', '.join(choices)}, not {text!r:.80}")

    def count(self, name: str, default: int | None = None) -> int | None:
        if (text := self.text(name)) is None:
            return default
        if not re.fullmatch(r"[0-9]{1,9}", text):
            self.refuse(name, f"takes a whole number, not {text!r:.80}")
        return int(text)

    def flag(self, name: str) -> bool | None:
        if (text := self.text(name)) is None:
            return None
        if text.lower() not in _Loader.bool_values:
            self.refuse(name, f"takes true or false, not {text!r:.80}")
        return _Loader.bool_values[text.lower()]

    def fraction(self, name: str) -> float | None:
        if (text := self.text(name)) is None:
            return None
        if not re.fullmatch(r"[0-9]?\.?[0-9]{1,9}", text):
            self.refuse(name, f"takes a number such as 0.1, not {text!r:.80}")
        return float(text)

    def texts(self, name: str) -> list[str]:
        values = self._take(name, list, "a list") or []
        if not all(isinstance(value, str) for value in values):
            self.refuse(
                name, "takes a list of plain values. Put quotes around any other, or a null"
            )
        return list(map(str, values))

    def pairs(self, name: str) -> dict[str, str]:
        values = self._take(name, dict, "names with values") or {}
        if odd := [key for key, value in values.items() if not isinstance(value, str | None)]:
            self.refuse(f"{name}.{odd[0]}", "takes one value")
        return {str(key).strip(): str(value or "") for key, value in values.items()}

    def mapping(self, name: str) -> dict[str, Any]:
        """Read a piece of a Kubernetes object, and return the fields that it sets unchanged."""
        fields = self._take(name, dict, "fields") or {}
        return {str(key): plain(value) for key, value in fields.items() if value is not None}

    def objects(self, name: str, key: str) -> dict[str, Any]:
        """Read a list of Kubernetes objects, and return them unchanged by their `key` field."""
        values = self._take(name, list, "a list") or []
        if not all(isinstance(one, dict) and isinstance(one.get(key), str) for one in values):
            self.refuse(name, f"takes a list in which each has a {key}")
        by_key = {str(one[key]): plain(one) for one in values}
        if len(by_key) < len(values):
            self.refuse(name, f"has two with the same {key}")
        return by_key

    def section(self, name: str) -> Section:
        fields = self._take(name, dict, "fields") or {}
        self._parts.append(Section(fields, f"{self.path(name)}."))
        return self._parts[-1]

    def sections(self, name: str) -> list[Section]:
        values = self._take(name, list, "a list") or []
        if not all(isinstance(value, dict) for value in values):
            self.refuse(name, "takes a list in which each has fields")
        found = [Section(one, f"{self.path(name)}[{index}].") for index, one in enumerate(values)]
        self._parts += found
        return found

    def unread(self) -> Iterator[tuple[str, str]]:
        """Yield the path of each field that was not read, with a hint if it looks misspelt."""
        for name, value in self._unread.items():
            if value not in ("", [], {}):
                near = difflib.get_close_matches(name[:100], self._known_names, n=1, cutoff=0.8)
                yield self.path(name), f" Did you mean {near[0]}?" if near else ""
        for part in self._parts:
            yield from part.unread()

    def _take(self, name: str, kind: type[_Value], takes: str) -> _Value | None:
        self._known_names.append(name)
        value = self._unread.pop(name, None)
        if not (value is None or isinstance(value, kind)):
            self.refuse(name, f"takes {takes}")
        return value


def plain(value: object) -> object:
    """Return a value of a document with its numbers and booleans as such."""
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(plain, value))
    return value.value if isinstance(value, _Typed) else value
