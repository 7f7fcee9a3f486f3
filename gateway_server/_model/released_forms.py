"""How the first release spelled what differs between engines.

It had a field for each of Spark's arguments, where a record now has the one mapping
`engine_arguments`. Its replicas read what we store, and the digests of its requests are compared
with ours. So in both, those arguments stay fields of their own.
"""

from collections.abc import Mapping
from typing import Any

from pydantic import BeforeValidator, SerializerFunctionWrapHandler, WrapSerializer

RELEASED_ENGINES = "dask", "spark"
"""A replica of the first release could not run a cluster of any other."""

RELEASED_PORT_FIELDS = {
    name: f"{name}_port" for name in ("scheduler", "peer", "stream", "dashboard")
}
"""By endpoint, its column in the table of clusters and its field in an agent's report."""

_Record = dict[str, Any]

# Each field, with the value that it had when it was not given.
_OF_CLUSTER: _Record = {"spark_conf": {}}
_OF_PROGRAM: _Record = {"main_class": None, "spark_conf": {}, "spark_version": None}
_LATER_FIELDS = "software", "secrets", "wait_in_line", "tags"


def _spread(record: Mapping[str, Any], released: _Record) -> _Record:
    """Move the released arguments out of `engine_arguments`, and drop that if it is left empty."""
    result = dict(record)
    arguments = dict(result.pop("engine_arguments"))
    result |= {name: arguments.pop(name, unset) for name, unset in released.items()}
    if arguments:
        result["engine_arguments"] = arguments
    return result


def _annotations(released: _Record) -> tuple[BeforeValidator, WrapSerializer]:
    def load(stored: Any) -> Any:
        if not isinstance(stored, dict):
            return stored
        given = {name: stored[name] for name in released if stored.get(name)}
        return stored | {"engine_arguments": stored.get("engine_arguments", {}) | given}

    def dump(value: Any, as_record: SerializerFunctionWrapHandler) -> Any:
        return _spread(as_record(value), released)

    return BeforeValidator(load), WrapSerializer(dump)


LOAD_SPEC, DUMP_SPEC = _annotations(_OF_CLUSTER)
LOAD_PROGRAM, DUMP_PROGRAM = _annotations(_OF_PROGRAM)


def cluster_request_form(request: Mapping[str, Any]) -> _Record:
    """Return the fields of a request for a cluster as its digest takes them."""
    form = _spread(request, _OF_CLUSTER)
    return {name: value for name, value in form.items() if value or name not in _LATER_FIELDS}


def job_request_form(program: Mapping[str, Any], own_cluster: Mapping[str, Any]) -> _Record:
    """Return those fields of a request for a job that its digest takes in another form."""
    spread = _spread(program, _OF_PROGRAM | {"jars": []})
    jars = spread.pop("jars")
    return {"program": spread, "jars": jars, "own_cluster": cluster_request_form(own_cluster)}
