"""Reads a pipeline's YAML file into keywords of `submit_job` for each of its steps."""

from __future__ import annotations

import difflib
import graphlib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import yaml

from .._errors import GatewayRequestError
from .manifest.document import documents_in, plain
from .request import ResultOf
from .uploads import is_url

_Place = tuple[str, ...]

_TEXTS = "id", "title", "run_if", "engine", "main_class"
_LISTS = "outputs", "after", "notify", "notify_on"
_PATHS = "files", "py_files", "jars"
_TEXT_MAPPINGS = "environment", "spark_conf", "tags"
_MAPPINGS = "cluster_options", "worker_groups", "parameters"
_SINGLE_VALUES = (
    *("cluster", "n_workers", "max_workers", "priority"),
    *("time_limit", "retries", "retry_interval", "submit_retries", "submit_retry_interval"),
)
_OTHER_NAMES = {"jobs": "steps", "needs": "after", "depends_on": "after", "env": "environment"}
_OTHER_NAMES |= {"options": "cluster_options", "workers": "n_workers", "arguments": "args"}


@dataclass(frozen=True)
class PipelineFile:
    own: dict[str, Any]
    """The keywords of the pipeline itself."""
    defaults: dict[str, Any]
    steps: dict[str, dict[str, Any]]
    """Each has `program` too, and may have `args` and `map`."""
    places: dict[str, str]
    """For each step, the file's name and the step's line."""


def read_pipeline(path: Path) -> PipelineFile | None:
    """Return None if the file is no pipeline, and so may be a manifest."""
    content, documents = documents_in(path)
    top = documents[0] if len(documents) == 1 and isinstance(documents[0], dict) else {}
    if not top or {"kind", "apiversion", "metadata", "spec"}.intersection(map(_key, top)):
        return None
    return _Reader(path, content).read(top)


class _Reader:
    def __init__(self, path: Path, content: bytes) -> None:
        self._path = path
        nodes = yaml.compose_all(content)
        self._root = next(node for node in nodes if isinstance(node, yaml.MappingNode))
        self._readers: dict[str, Callable[[Any, _Place], Any]] = {
            **dict.fromkeys(_TEXTS, self._text),
            **dict.fromkeys(_LISTS, self._texts),
            **dict.fromkeys(_PATHS, self._paths),
            **dict.fromkeys(_TEXT_MAPPINGS, self._pairs),
            **dict.fromkeys(_MAPPINGS, self._mapping),
            **dict.fromkeys(_SINGLE_VALUES, self._single_value),
            **dict.fromkeys(("secrets", "secret_files", "outputs_of"), self._texts_or_pairs),
            "script": lambda value, place: self._beside(self._text(value, place)),
            "command": self._command,
            "args": self._words,
            "software": self._software,
            "map": self._map,
        }

    def read(self, top: dict[Any, Any]) -> PipelineFile:
        known = "id", "title", "files", "tags", "notify", "notify_on", "defaults", "steps"
        fields = self._fields(top, (), known)
        given = self._fields(fields.pop("steps", None), ("steps",), None)
        if not given:
            self._refuse(("steps",), "needs at least one step")
        defaults = self._keywords(fields.pop("defaults", {}), ("defaults",))
        steps = {name: self._step(value, ("steps", name)) for name, value in given.items()}
        self._check_graph(steps)
        own = {name: self._readers[name](value, (name,)) for name, value in fields.items()}
        places = {name: self._where(("steps", name)) for name in steps}
        return PipelineFile({"title": self._path.name} | own, defaults, steps, places)

    def _step(self, value: Any, place: _Place) -> dict[str, Any]:
        step = self._keywords(value, place)
        if ("script" in step) == ("command" in step):
            self._refuse(place, "needs either script or command")
        return {"program": step.pop("script", None) or step.pop("command")} | step

    def _keywords(self, value: Any, place: _Place) -> dict[str, Any]:
        only_of_steps = "script", "command", "args", "map", "after", "outputs_of"
        left_out = ("id", *only_of_steps) if place == ("defaults",) else ("id",)
        fields = self._fields(value, place, [one for one in self._readers if one not in left_out])
        return {name: self._readers[name](one, (*place, name)) for name, one in fields.items()}

    def _check_graph(self, steps: Mapping[str, dict[str, Any]]) -> None:
        needs: dict[str, dict[str, _Place]] = {name: {} for name in steps}
        for name, step in steps.items():
            sources = step.get("outputs_of", ())
            named = {
                "after": step.get("after", ()),
                "outputs_of": sources.values() if isinstance(sources, dict) else sources,
                "map": filter(None, [step.get("map", {}).get("result_of")]),
                "args": (w for w in step.get("args", ()) if isinstance(w, ResultOf)),
                "command": (w for w in step["program"] if isinstance(w, ResultOf)),
            }
            for field, others in named.items():
                for other in map(str.lower, others):
                    needs[name][other] = place = "steps", name, field, other
                    if other not in steps:
                        self._refuse(place, f"is no step.{_hint(other, steps)}")
        try:
            graphlib.TopologicalSorter(needs).prepare()
        except graphlib.CycleError as error:
            circle = error.args[1][::-1]
            self._refuse(
                needs[circle[0]][circle[1]], f"closes a cycle: {' waits for '.join(circle)}"
            )

    # Values

    def _fields(self, value: Any, place: _Place, known: Collection[str] | None) -> dict[str, Any]:
        if not isinstance(value, dict):
            self._refuse(place, "takes names with values")
        fields: dict[str, Any] = {}
        for given, one in value.items():
            name = str(given).strip().lower() if known is None else _key(given)
            if name in fields:
                self._refuse((*place, name), "is given twice")
            if known is not None and name not in known:
                self._refuse((*place, name), f"is not known.{_hint(name, known)}")
            fields[name] = one
        return {name: one for name, one in fields.items() if one is not None or known is None}

    def _text(self, value: Any, place: _Place) -> str:
        return str(value).strip() if isinstance(value, str) else self._refuse(place, "takes text")

    def _single_value(self, value: Any, place: _Place) -> object:
        return plain(value) if isinstance(value, str) else self._refuse(place, "takes one value")

    def _mapping(self, value: Any, place: _Place) -> object:
        if not isinstance(value, dict):
            self._refuse(place, "takes names with values")
        return plain(value)

    def _texts(self, value: Any, place: _Place) -> list[str]:
        return [self._text(one, place) for one in (value if isinstance(value, list) else [value])]

    def _pairs(self, value: Any, place: _Place) -> dict[str, str]:
        if not (isinstance(value, dict) and all(isinstance(v, str | None) for v in value.values())):
            self._refuse(place, "takes names with one value each")
        return {str(name).strip(): str(one or "") for name, one in value.items()}

    def _texts_or_pairs(self, value: Any, place: _Place) -> list[str] | dict[str, str]:
        return self._pairs(value, place) if isinstance(value, dict) else self._texts(value, place)

    def _paths(self, value: Any, place: _Place) -> list[str]:
        return list(map(self._beside, self._texts(value, place)))

    def _beside(self, path: str) -> str:
        return path if is_url(path) or path.startswith("~") else str(self._path.parent / path)

    def _software(self, value: Any, place: _Place) -> str | list[str]:
        items = [
            self._beside(one) if (self._path.parent / one).is_file() else one
            for one in self._texts(value, place)
        ]
        return items if isinstance(value, list) else items[0]

    def _command(self, value: Any, place: _Place) -> list[str]:
        if not (isinstance(value, list) and value):
            self._refuse(place, "takes a list of words, such as [sh, -c, 'echo hello']")
        return self._words(value, place)

    def _words(self, value: Any, place: _Place) -> list[str]:
        words: list[str] = []
        for one in value if isinstance(value, list) else [value]:
            if isinstance(one, dict) and list(one) == ["result_of"]:
                words.append(ResultOf(self._text(one["result_of"], place)))
            elif isinstance(one, str):
                words.append(str(one))
            else:
                self._refuse(place, "takes plain words, and {result_of: STEP}")
        return words

    def _map(self, value: Any, place: _Place) -> dict[str, Any]:
        if isinstance(value, list):
            self._refuse(place, "takes {items: [...]}, or {result_of: STEP}")
        fields = self._fields(value, place, ("items", "result_of", "max_running"))
        if ("items" in fields) == ("result_of" in fields):
            self._refuse(place, "needs either items or result_of")
        if not isinstance(fields.get("items", []), list):
            self._refuse((*place, "items"), "takes a list")
        if "result_of" in fields:
            fields["result_of"] = self._text(fields["result_of"], (*place, "result_of"))
        return {name: plain(one) for name, one in fields.items()}

    # Places

    def _refuse(self, place: _Place, complaint: str) -> NoReturn:
        sentence = f"{'.'.join(part[:50] for part in place)} {complaint}"
        end = "" if sentence.endswith((".", "?")) else "."
        raise GatewayRequestError(f"{self._where(place)}: {sentence}{end}")

    def _where(self, place: _Place) -> str:
        """Return the line of the deepest part of `place` that the file has."""
        node: yaml.Node = self._root
        line = node.start_mark.line
        for part in place:
            pairs = node.value if isinstance(node, yaml.MappingNode) else []
            pairs = pairs or [(one, one) for one in node.value if isinstance(one, yaml.Node)]
            for key, value in pairs:
                if isinstance(key, yaml.ScalarNode) and _key(key.value) == _key(part):
                    node, line = value, key.start_mark.line
        return f"{self._path.name}, line {line + 1}"


def _key(given: object) -> str:
    return str(given).strip().lower().replace("-", "_")


def _hint(name: str, known: Collection[str]) -> str:
    near = difflib.get_close_matches(_OTHER_NAMES.get(name, name)[:100], known, n=1)
    return f" Did you mean {near[0]}?" if near else ""
