"""`Options`, which checks each value as it is assigned."""

from __future__ import annotations

import copy
import difflib
import numbers
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from typing import TYPE_CHECKING, Any

from ._errors import GatewayRequestError

if TYPE_CHECKING:
    from ipywidgets import Widget

_SIZE = re.compile(r"\s*[\d.]+(e[+-]?\d+)?\s*([kmgtp]i?)?(b|bytes?)?\s*", re.IGNORECASE)


class Options(MutableMapping[str, Any]):
    """The options of a new cluster. Get them from `Gateway.cluster_options`.

    Read and assign them by key or by attribute, and then pass the object to `new_cluster`. In a
    notebook with ipywidgets, it shows as a form.

    ```python
    options = gateway.cluster_options()
    options.worker_cores = 2
    cluster = gateway.new_cluster(options)
    ```

    An unknown name raises `KeyError` or `AttributeError`, a value of the wrong type or out of
    bounds raises `GatewayRequestError`, and removing an option raises `TypeError`.

    Args:
        fields: The gateway's description of each option.
    """

    _fields: dict[str, Mapping[str, Any]]
    _values: dict[str, Any]
    _assigned: set[str]
    _observers: list[Callable[[str, Any], None]]

    def __init__(self, fields: Iterable[Mapping[str, Any]]) -> None:
        by_name = {field["field"]: field for field in fields}
        values = {name: copy.deepcopy(field["default"]) for name, field in by_name.items()}
        vars(self).update(_fields=by_name, _values=values, _assigned={"backend"}, _observers=[])

    def __getitem__(self, name: str) -> Any:
        if name not in self._values:
            raise KeyError(self._unknown_option_message(name))
        return self._values[name]

    def __setitem__(self, name: str, value: Any) -> None:
        if name not in self._values:
            raise KeyError(self._unknown_option_message(name))
        self._values[name] = _checked(self._fields[name], value)
        self._assigned.add(name)
        for observer in self._observers:
            observer(name, self._values[name])

    def __delitem__(self, name: str) -> None:
        raise TypeError("An option cannot be removed; set it to its default.")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in self._values:
            raise AttributeError(self._unknown_option_message(name))
        return self._values[name]

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in self._values:
            raise AttributeError(self._unknown_option_message(name))
        self[name] = value

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._values]

    def __repr__(self) -> str:
        return f"Options<{', '.join(f'{name}={value!r}' for name, value in self.items())}>"

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, Any]:
        from ._notebook import mime_bundle

        return mime_bundle(repr(self), None, self._form)

    def _form(self) -> Widget:
        from ._notebook import OptionsForm

        form = OptionsForm(self._fields, self)
        self._observers.append(form.show)
        return form.widget

    def _choices(self) -> dict[str, Any]:
        """Return the values that the user set. An untouched default may be another backend's."""
        return {
            name: value
            for name, value in self._values.items()
            if name in self._assigned or value != self._fields[name]["default"]
        }

    def _unknown_option_message(self, name: str) -> str:
        near = difflib.get_close_matches(str(name), self._values, n=1)
        return f"There is no option {name!r}." + (f" Did you mean {near[0]!r}?" if near else "")


def _checked(field: Mapping[str, Any], value: Any) -> object:
    """Return the value to store, or raise where the mistake is made. The gateway checks again."""
    spec, kind = field["spec"], field["spec"]["type"]
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if kind in ("int", "float"):
        low, high = spec.get("min"), spec.get("max")
        fits = is_number and (kind == "float" or isinstance(value, numbers.Integral))
        fits = fits and (low is None or value >= low) and (high is None or value <= high)
        takes = "a whole number" if kind == "int" else "a number"
        takes += "".join(
            f", {w} {n}" for w, n in (("at least", low), ("at most", high)) if n is not None
        )
    elif kind == "select":
        alike = [
            name for name in spec["options"] if name.casefold() == str(value).strip().casefold()
        ]
        value = alike[0] if len(alike) == 1 else value
        fits, takes = value in spec["options"], f"one of {', '.join(map(repr, spec['options']))}"
    elif field.get("format") == "size":
        value = str(value) if is_number else value
        fits, takes = bool(_SIZE.fullmatch(str(value))), "a size such as '4 GiB'"
    else:
        expected, takes = _PLAIN_KINDS.get(kind, (object, ""))
        fits = isinstance(value, expected)
    if not fits:
        raise GatewayRequestError(f"{field['field']} takes {takes}, not {value!r}.")
    return value


_PLAIN_KINDS: dict[str, tuple[type, str]] = {
    "string": (str, "text"),
    "bool": (bool, "True or False"),
    "mapping": (Mapping, "a mapping"),
}
