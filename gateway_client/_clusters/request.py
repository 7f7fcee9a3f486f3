"""Turns a user's arguments into the body of the request that creates a cluster."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeAlias

from .. import _settings
from .._api import Api
from .._api.api import in_line
from .._engines import find_engine, split_keywords
from .._errors import GatewayRequestError, GatewayWarning
from .._options import Options
from .._reports import ClusterReport
from .._software import SoftwareChoice, send_software

WorkerGroups: TypeAlias = Mapping[str, Mapping[str, Any]]


def create_request(
    options: Mapping[str, Any] | None,
    overrides: Mapping[str, Any],
    workers: int | None,
    groups: WorkerGroups | None = None,
    software: SoftwareChoice | None = None,
) -> dict[str, Any]:
    """Return the body, which `with_software` completes.

    `overrides` are cluster options, except for `engine` and its arguments, for secrets, for
    `tags` and for `wait_in_line`.
    """
    engine_fields, overrides = split_keywords(overrides)
    chosen = _settings.default_options() if options is None else options
    chosen = chosen._choices() if isinstance(chosen, Options) else chosen
    request = {"options": {**chosen, **overrides}, "workers": workers} | engine_fields
    if software:
        request["software"] = software
    if groups is None:
        return request
    if not (isinstance(groups, Mapping) and all(isinstance(g, Mapping) for g in groups.values())):
        raise GatewayRequestError("worker_groups takes options by name, as in {'big': {...}}.")
    return request | {"groups": {name: _group_request(own) for name, own in groups.items()}}


async def create_cluster(api: Api, request: Mapping[str, Any]) -> ClusterReport:
    return await api.create(await with_software(api, await _with_own_fields(api, request)))


async def hourly_price(api: Api, request: Mapping[str, Any]) -> tuple[float | None, str]:
    """Also return the currency. Software costs nothing by the hour, and is not sent."""
    body = await _with_own_fields(api, {**request, "software": None})
    price = await api.call("POST", "/price", body=body)
    if price["warning"]:
        warnings.warn(price["warning"], GatewayWarning, stacklevel=1)
    return price["hourly"], price["currency"]


async def _with_own_fields(api: Api, request: Mapping[str, Any]) -> dict[str, Any]:
    """Move our keywords out of the options."""
    options = dict(request["options"])
    readers = {"secrets": names_or_mapping, "secret_files": names_or_mapping, "tags": tag_mapping}
    given = {name: options.pop(name) for name in (*readers, "wait_in_line") if name in options}
    own, as_options = await apart_from_options(api, given)
    waiting = in_line(own.pop("wait_in_line", False))
    fields = {name: readers[name](name, value) for name, value in own.items() if value}
    return {**request, **fields, **waiting, "options": options | as_options}


def tag_mapping(keyword: str, given: object) -> Any:
    if not isinstance(given, Mapping):
        raise GatewayRequestError(f"{keyword} takes values by name, as in {{'project': 'apollo'}}.")
    return dict(given)


async def apart_from_options(
    api: Api, keywords: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the keywords that are ours, and those that mean the admin's option of their name."""
    offered = {field["field"] for field in await api.option_fields(None)} if keywords else ()
    as_options = {name: value for name, value in keywords.items() if name in offered}
    return {name: value for name, value in keywords.items() if name not in offered}, as_options


def names_or_mapping(keyword: str, given: object) -> list[str] | dict[str, str]:
    """Read `secrets` or `secret_files`. The value is never quoted, in case it is a secret's own."""
    if isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping):
        given = list(given)
    names = [given] if isinstance(given, str) else given
    if isinstance(names, list | Mapping):
        values = names.values() if isinstance(names, Mapping) else names
        if all(isinstance(value, str) for value in values):
            return dict(names) if isinstance(names, Mapping) else names
    raise GatewayRequestError(f"{keyword} takes the names of secrets, or those by variable.")


async def with_software(api: Api, request: Mapping[str, Any]) -> dict[str, Any]:
    """Send the files that the request's choice of software stands for, and return the body."""
    body = dict(request)
    if not (choice := body.pop("software", None)):
        return body
    own = await own_keywords(api, choice)
    taken = [name for name in choice.keywords if getattr(own, name) is not getattr(choice, name)]
    body["options"] = body["options"] | {name: getattr(choice, name) for name in taken}
    software = await send_software(api, own, find_engine(body.get("engine")))
    return body | {"software": software} if software else body


async def own_keywords(api: Api, choice: SoftwareChoice) -> SoftwareChoice:
    """Drop the keywords that are named like one of the admin's options, since they mean that."""
    if not (given := [name for name in choice.keywords if getattr(choice, name) is not None]):
        return choice
    _, dropped = await apart_from_options(api, dict.fromkeys(given))
    return replace(choice, **dropped)


def _group_request(given: Mapping[str, Any]) -> dict[str, Any]:
    options = dict(given._choices() if isinstance(given, Options) else given)
    return {"workers": options.pop("n_workers", 0), "options": options}
