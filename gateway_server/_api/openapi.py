"""The OpenAPI document, derived from the routes that are served."""

import inspect
from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from .models.common import Error
from .routing import Route

_SCHEMAS = "#/components/schemas/"
_SCHEMES = ("basic", "bearer", "negotiate")
_TEXT = {"type": "string"}
_PATH_PARTS = {
    "name": "The cluster's name or alias.",
    "stream": "A random name of your choice, new for each stream.",
    "ticket": "The join ticket's id.",
    "job": "The job's id.",
    "index": "The item's place in its map, from 0.",
    "schedule": "The schedule's name.",
    "secret": "The secret's name. For a group's, `GROUP%2FNAME`.",
    "build": "The build's id.",
    "sha256": "The SHA-256 of the upload's whole content, in hexadecimal.",
    "token": "The token's id.",
    "backend": "The backend's name.",
}


def openapi_document(routes: Sequence[Route], prefix: str, version: str) -> dict[str, Any]:
    used = [Error] + [m for route in routes for m in (route.body, *route.replies.values())]
    models = dict.fromkeys(model for model in used if isinstance(model, type))
    _, schemas = models_json_schema(
        [(model, "validation") for model in models], ref_template=_SCHEMAS + "{model}"
    )
    paths: dict[str, dict[str, Any]] = {}
    for route in routes:
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route)
    return {
        "openapi": "3.1.0",
        "info": {"title": "cluster-gateway", "version": version},
        "servers": [{"url": prefix or "/"}],
        "paths": paths,
        "components": {
            "schemas": schemas["$defs"],
            "securitySchemes": {name: {"type": "http", "scheme": name} for name in _SCHEMES},
        },
    }


def _operation(route: Route) -> dict[str, Any]:
    summary, _, description = (inspect.getdoc(route.handler) or "").partition("\n\n")
    responses = {
        str(status): {"description": HTTPStatus(status).phrase, "content": _content(kind)}
        for status, kind in route.replies.items()
    }
    operation = {
        "operationId": route.handler.__name__,
        "summary": summary,
        "description": description,
        "parameters": _parameters(route),
        "responses": responses | {"default": {"description": "Error", "content": _content(Error)}},
        "security": [{name: []} for name in _SCHEMES] if route.needs_login else [],
    }
    if route.body:
        operation["requestBody"] = {"required": True, "content": _content(route.body)}
    return operation


def _parameters(route: Route) -> list[dict[str, Any]]:
    parameters: list[dict[str, Any]] = [
        {"name": name, "in": "header", "description": description, "schema": _TEXT}
        for name, description in route.headers.items()
    ]
    parameters += [
        {"name": name, "in": "path", "required": True, "description": about, "schema": _TEXT}
        for name, about in _PATH_PARTS.items()
        if f"{{{name}}}" in route.path
    ]
    if "query" in route.hints:
        for name, schema in route.hints["query"].model_json_schema()["properties"].items():
            about = schema.pop("description", "")
            parameters.append({"name": name, "in": "query", "description": about, "schema": schema})
    return parameters


def _content(kind: type[BaseModel] | str) -> dict[str, Any]:
    if isinstance(kind, str):
        return {kind: {}}
    return {"application/json": {"schema": {"$ref": _SCHEMAS + kind.__name__}}}
