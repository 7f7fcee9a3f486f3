"""Bodies with very many items. Their cost is counted in errors and parses, never in seconds."""

import contextlib
import dataclasses
import io
import json
import typing

import pydantic
import pytest

from gateway_server._api import ROUTES, parsing
from gateway_server._api.models.jobs import NewJob
from gateway_server._api.validating import validated
from gateway_server._errors import Invalid, TooLarge
from gateway_server._services import AgentReport, CreateRequest, GroupRequest
from gateway_server._services.cluster_requests import as_json

BODIES = {route.body for some in ROUTES for route in some.all if isinstance(route.body, type)}
WIDE_FIELDS = [
    pytest.param(model, name, kind, id=f"{model.__name__}.{name}")
    for model in sorted([*BODIES, AgentReport], key=lambda model: model.__name__)
    for name, field in model.model_fields.items()
    for kind in (list, dict)
    if kind in map(typing.get_origin, [field.annotation, *typing.get_args(field.annotation)])
]


def filled(kind, count, item):
    return [item] * count if kind is list else dict.fromkeys(map(str, range(count)), item)


@pytest.fixture
def errors(monkeypatch):
    """How many pydantic has collected, each time that it refused."""
    counts, validate = [], pydantic.BaseModel.model_validate.__func__

    def counting(cls, *args, **kwargs):
        try:
            return validate(cls, *args, **kwargs)
        except pydantic.ValidationError as error:
            counts.append(error.error_count())
            raise

    monkeypatch.setattr(pydantic.BaseModel, "model_validate", classmethod(counting))
    return counts


@pytest.mark.parametrize(("model", "name", "kind"), WIDE_FIELDS)
def test_a_field_is_measured_before_its_items_are_read(model, name, kind, errors):
    wide = filled(kind, 150_001, 0)
    for value in (wide, filled(kind, 1, {"options": {"deep": wide}})):
        with pytest.raises(TooLarge, match=f"'{name}' has a list or mapping of 150,001 items"):
            validated(model, {name: value}, strict=True)
    assert not errors


@pytest.mark.parametrize(("model", "name", "kind"), WIDE_FIELDS)
def test_few_errors_are_collected(model, name, kind, errors):
    for value in (filled(kind, 5000, -1), filled(kind, 1, filled(dict, 5000, 0))):
        with contextlib.suppress(Invalid):  # Some take any item, and ignore unknown fields.
            validated(model, {name: value, **filled(dict, 5000, 0)}, strict=True)
    assert max(errors, default=0) < 500


def test_a_bad_item_far_down_is_named_by_its_place():
    with pytest.raises(Invalid, match=r"^command\.4321 should be a valid string, not 7\.$"):
        validated(NewJob, {"command": ["a"] * 4321 + [7]}, strict=True)


async def test_a_job_with_very_many_numbers_is_refused_unread(sim, errors):
    for numbers in ([0] * 500_000, list(range(500_000))):
        data = json.dumps({"command": ["true"], "arguments": numbers}, separators=(",", ":"))
        reply = await sim.call("POST", "/api/v2/jobs", data=io.BytesIO(data.encode()))
        assert reply.status == 413 and "arguments" in reply.error.lower()
    assert not errors


async def test_the_room_for_files_cannot_be_filled_with_values(sim, monkeypatch):
    monkeypatch.setattr(parsing, "from_json", None)
    data = b'{"files": [' + b"[]," * 1_000_000 + b"[]]}"
    reply = await sim.call("POST", "/api/v2/jobs", data=io.BytesIO(data))
    assert (reply.status, reply.error) == (413, "Arguments and settings may take 512 KiB.")


@pytest.mark.filterwarnings("ignore:Sending a large body")
async def test_the_widest_job_within_the_limits_is_taken(sim):
    files = {f"{n}{'/'.join([',' * 248] * 4)}": "" for n in range(1000)}
    await sim.submit("wide", arguments=[""] * 130_000, files=files)


def test_stored_digests_are_of_the_same_text_as_asdict_gives():
    asked = CreateRequest({"b": [{"é": 1.5}], "a": None}, groups={"g": GroupRequest({"x": ()}, 2)})
    assert as_json(asked) == json.dumps(dataclasses.asdict(asked), sort_keys=True)
