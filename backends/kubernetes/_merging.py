"""Combines pieces of Kubernetes objects as admins write them."""

import functools
import re
from collections.abc import Mapping
from typing import Any

from kubernetes_asyncio.client import models


def merged(base: Any, extra: Any) -> Any:
    """Dicts merge key by key, lists are added to, and anything else is replaced."""
    if isinstance(base, Mapping) and isinstance(extra, Mapping):
        return {**base, **{key: merged(base.get(key), value) for key, value in extra.items()}}
    if isinstance(base, list) and isinstance(extra, list):
        return base + extra
    return extra


def in_api_spelling(value: Any, kind: str) -> Any:
    """Return `value`, of the client library's type `kind`, with its fields in camelCase.

    It goes by the type because keys such as labels are data, and keep their underscores.
    """
    if isinstance(value, list | tuple):
        item = re.sub(r"(?i)^list\[(.*)\]$", r"\1", kind)
        return [in_api_spelling(element, item) for element in value]
    if not isinstance(value, Mapping):
        return value
    if kind.lower().startswith("dict"):
        return as_text(value)
    result: dict[str, Any] = {}
    for key, element in value.items():
        name, element_kind = _fields(kind).get(key, (key, ""))
        result[name] = merged(result.get(name), in_api_spelling(element, element_kind))
    return result


def as_text(mapping: Mapping[str, Any]) -> dict[str, Any]:
    """Maps in a pod hold text, although YAML makes `true` and `4` something else."""

    def text(value: Any) -> Any:
        if isinstance(value, bool):
            return str(value).lower()
        return str(value) if isinstance(value, int | float) else value

    return {key: text(value) for key, value in mapping.items()}


def without_none(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: without_none(item) for key, item in value.items() if item is not None}
    return [without_none(item) for item in value] if isinstance(value, list) else value


@functools.cache
def _fields(kind: str) -> dict[str, tuple[str, str]]:
    """Return the API's name and the type of each field, by both of its spellings."""
    model = getattr(models, kind, None)
    if model is None:
        return {}
    return {
        spelling: (camel, model.openapi_types[snake])
        for snake, camel in model.attribute_map.items()
        for spelling in (snake.lstrip("_"), camel)
    }
