"""The routes and objects of the REST API as Markdown, from the gateway's own OpenAPI document."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

from gateway_server import __version__
from gateway_server._api import meta, v2
from gateway_server._api.openapi import openapi_document

_Json: TypeAlias = Mapping[str, Any]

_BASE = "/api/v2"


def rest_reference() -> str:
    routes = [route for some in (*v2.ROUTES, meta.routes) for route in some.all]
    document = openapi_document(routes, "", __version__)
    lines = ["## Routes", "", f"A path that does not begin with `/api` is under `{_BASE}`."]
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            lines += _route(f"{method.upper()} {path.removeprefix(_BASE)}", operation)
    lines += ["", "## Objects"]
    for name, schema in sorted(document["components"]["schemas"].items()):
        lines += _object(name, schema)
    return "\n".join(lines)


def _route(title: str, operation: _Json) -> Iterator[str]:
    yield from ("", f"### `{title}`", "", operation["summary"], "", operation["description"], "")
    if not operation["security"]:
        yield "- It needs no login."
    if body := operation.get("requestBody"):
        yield f"- Body: {_content(body)}"
    for status, reply in operation["responses"].items():
        if status != "default":
            yield f"- Reply {status}: {_content(reply)}"
    if operation["parameters"]:
        yield from ("", "| Parameter | In | Type | Default | Meaning |", "|---|---|---|---|---|")
    for one in operation["parameters"]:
        schema = one["schema"]
        yield _row(
            f"`{one['name']}`", one["in"], _type(schema), _default(schema), one["description"]
        )


def _object(name: str, schema: _Json) -> Iterator[str]:
    yield from ("", f"### {name}", "", schema.get("description", ""), "")
    if "properties" not in schema:
        yield _type(schema)
        return
    yield from ("| Field | Type | Default | Meaning |", "|---|---|---|---|")
    for field, about in schema["properties"].items():
        default = "required" if field in schema.get("required", ()) else _default(about)
        yield _row(f"`{field}`", _type(about), default, about.get("description", ""))


def _content(message: _Json) -> str:
    return " or ".join(
        _type(details["schema"]) if "schema" in details else f"`{media_type}`"
        for media_type, details in message.get("content", {}).items()
    )


def _type(schema: _Json) -> str:
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        return f"[{name}](#{name.lower()})"
    if "anyOf" in schema:
        return " or ".join(_type(choice) for choice in schema["anyOf"])
    if "enum" in schema:
        return " or ".join(f"`{json.dumps(value)}`" for value in schema["enum"])
    if "items" in schema:
        return f"list of {_type(schema['items'])}"
    if isinstance(values := schema.get("additionalProperties"), dict):
        return f"mapping of names to {_type(values)}"
    return str(schema.get("format") or schema.get("type", "any"))


def _default(schema: _Json) -> str:
    return "" if schema.get("default") is None else f"`{json.dumps(schema['default'])}`"


def _row(*cells: str) -> str:
    return "| " + " | ".join(" ".join(cell.split()) for cell in cells) + " |"
