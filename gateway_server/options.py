"""The choices that an admin offers to users who create a cluster.

c.Backend.cluster_options = Options(
    Integer("worker_cores", default=1, min=1, max=8),
    Select("size", [("small", "2 GiB"), ("large", "16 GiB")], target="worker_memory"),
)
"""

import copy
import inspect
import json
import keyword
import sys
from collections import abc
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ._text import listed, shown
from ._units import parse_size
from .models import User

__all__ = ["Bool", "Float", "Integer", "Mapping", "Options", "Select", "Size", "String"]


class _Field:
    """One choice that a user can make.

    `field` is the name that the user passes, `label` is what a form shows, and `target` is the name
    under which the handler sees the value. The last two default to `field`.
    """

    def __init__(self, field: str, default: Any, label: str | None, target: str | None) -> None:
        for name in (field, target or field):
            if not name.isidentifier() or keyword.iskeyword(name):
                raise ValueError(f"{name!r} cannot name an option: use a Python identifier.")
        self.field = field
        self.label = label or field
        self.target = target or field
        self.default = self._checked(default)

    def _checked(self, value: Any) -> Any:
        """Return the value as it is stored and shown to its user, or raise `ValueError`."""
        raise NotImplementedError

    def _for_handler(self, value: Any) -> Any:
        return copy.deepcopy(value)

    def _spec(self) -> dict[str, Any]:
        raise NotImplementedError

    def _describe(self) -> dict[str, Any]:
        return {
            "field": self.field,
            "label": self.label,
            "default": self.default,
            "spec": self._spec(),
        }

    def _refuse(self, takes: str, value: object) -> ValueError:
        return ValueError(f"{self.field} takes {takes}, not {shown(value)}.")


class String(_Field):
    """An option that takes any text.

    As with every field, `field` is the name that users pass, `label` is what a form shows, and
    `target` is the name under which the handler sees the value. The last two default to `field`. A
    default that the field would refuse raises `ValueError`.
    """

    def __init__(
        self, field: str, default: str = "", label: str | None = None, target: str | None = None
    ) -> None:
        super().__init__(field, default, label, target)

    def _checked(self, value: Any) -> str:
        if not isinstance(value, str) or "\0" in value:
            raise self._refuse("text", value)
        return value

    def _spec(self) -> dict[str, Any]:
        return {"type": "string"}


class Bool(_Field):
    """An option that is true or false. `String` describes the arguments."""

    def __init__(
        self, field: str, default: bool = False, label: str | None = None, target: str | None = None
    ) -> None:
        super().__init__(field, default, label, target)

    def _checked(self, value: Any) -> bool:
        if not isinstance(value, bool):
            raise self._refuse("true or false", value)
        return value

    def _spec(self) -> dict[str, Any]:
        return {"type": "bool"}


class _Number(_Field):
    _kind: type[int | float]
    _noun: str

    def __init__(
        self,
        field: str,
        default: float = 0,
        min: float | None = None,
        max: float | None = None,
        label: str | None = None,
        target: str | None = None,
    ) -> None:
        self.min = None if min is None else self._kind(min)
        self.max = None if max is None else self._kind(max)
        super().__init__(field, default, label, target)

    def _checked(self, value: Any) -> float:
        lowest = -sys.float_info.max if self.min is None else self.min
        highest = sys.float_info.max if self.max is None else self.max
        is_number = isinstance(value, int | self._kind) and not isinstance(value, bool)
        # NaN fails every comparison, so it is refused here too.
        if not (is_number and lowest <= value <= highest):
            raise self._refuse(self._noun + self._range(), value)
        return self._kind(value)

    def _range(self) -> str:
        if self.max is None:
            return "" if self.min is None else f" of at least {self.min}"
        return f" of at most {self.max}" if self.min is None else f" from {self.min} to {self.max}"

    def _spec(self) -> dict[str, Any]:
        return {"type": self._kind.__name__, "min": self.min, "max": self.max}


class Integer(_Number):
    """An option that takes a whole number, between `min` and `max` inclusive if they are given.

    `String` describes the other arguments.
    """

    _kind, _noun = int, "a whole number"


class Float(_Number):
    """An option that takes a finite number, between `min` and `max` inclusive if they are given.

    `String` describes the other arguments.
    """

    _kind, _noun = float, "a number"


class Size(_Field):
    """An option that takes an amount of memory, such as `4 GiB`. The handler sees bytes.

    `min` and `max` are inclusive, and are sizes too. `String` describes the other arguments.
    """

    def __init__(
        self,
        field: str,
        default: str | int,
        min: str | int | None = None,
        max: str | int | None = None,
        label: str | None = None,
        target: str | None = None,
    ) -> None:
        self.min, self.max = min, max
        super().__init__(field, default, label, target)

    def _checked(self, value: Any) -> str:
        try:
            size = parse_size(value)
        except ValueError as error:
            raise ValueError(f"{self.field} {error}.") from None
        if self.min is not None and size < parse_size(self.min):
            raise self._refuse(f"a size of at least {self.min}", value)
        if self.max is not None and size > parse_size(self.max):
            raise self._refuse(f"a size of at most {self.max}", value)
        return str(value).strip()

    def _for_handler(self, value: Any) -> int:
        return parse_size(value)

    def _spec(self) -> dict[str, Any]:
        return {"type": "string"}

    def _describe(self) -> dict[str, Any]:
        # The format goes beside the spec, because dask-gateway's client refuses unknown keys inside
        # it.
        return {**super()._describe(), "format": "size"}


class Select(_Field):
    """An option that takes one of several names.

    Each of `options` is a name, or a pair `(name, value)` whose value the handler sees instead of
    the name. The default is the first. Users may write a name in any letter case, as long as only
    one matches. `String` describes the other arguments.
    """

    def __init__(
        self,
        field: str,
        options: Iterable[str | tuple[str, Any]],
        default: str | None = None,
        label: str | None = None,
        target: str | None = None,
    ) -> None:
        self.options = dict((item, item) if isinstance(item, str) else item for item in options)
        if isinstance(options, str) or not self.options:
            raise ValueError(f"{field} needs a list of choices.")
        if not all(isinstance(name, str) for name in self.options):
            raise ValueError(f"The choices of {field} must be named with text.")
        first = next(iter(self.options))
        super().__init__(field, first if default is None else default, label, target)

    def _checked(self, value: Any) -> str:
        if isinstance(value, str):
            if value in self.options:
                return value
            alike = [name for name in self.options if name.casefold() == value.strip().casefold()]
            if len(alike) == 1:
                return alike[0]
        raise self._refuse(f"one of {listed(self.options)}", value)

    def _for_handler(self, value: Any) -> Any:
        return copy.deepcopy(self.options[value])

    def _spec(self) -> dict[str, Any]:
        return {"type": "select", "options": list(self.options)}


class Mapping(_Field):
    """An option that takes a mapping of JSON values. `String` describes the arguments."""

    def __init__(
        self,
        field: str,
        default: abc.Mapping[str, Any] | None = None,
        label: str | None = None,
        target: str | None = None,
    ) -> None:
        super().__init__(field, {} if default is None else default, label, target)

    def _checked(self, value: Any) -> Any:
        if not isinstance(value, abc.Mapping):
            raise self._refuse("a mapping", value)
        try:
            return json.loads(json.dumps(dict(value), allow_nan=False))
        except (TypeError, ValueError):
            raise ValueError(f"{self.field} takes only JSON values and finite numbers.") from None

    def _spec(self) -> dict[str, Any]:
        return {"type": "mapping"}


class _Chosen(abc.Mapping[str, Any]):
    """The read-only values that a handler receives, by key or by attribute."""

    def __init__(self, values: dict[str, Any]) -> None:
        self._values = values

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._values:
            raise AttributeError(f"There is no option {name!r}.")
        return self._values[name]

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)


class Options:
    """The fields that users may set, and the handler that turns them into cluster settings.

    `handler(options)` or `handler(options, user)` may be plain or async. It gets the checked
    values, with defaults filled in, and returns a mapping of `ClusterConfig` settings. To refuse,
    it raises an exception, whose message the user reads; exceptions that mean a bug, such as
    `NameError`, go to the gateway's log instead. With no handler, each field's target is the name
    of a setting.

    Two fields with the same name or target raise `ValueError`.
    """

    def __init__(self, *fields: _Field, handler: Callable[..., Any] | None = None) -> None:
        if not all(isinstance(field, _Field) for field in fields):
            raise TypeError("Options takes fields such as Integer(...), and then handler=.")
        for names in ([f.field for f in fields], [f.target for f in fields]):
            if repeated := sorted({name for name in names if names.count(name) > 1}):
                raise ValueError(f"Two options share the name {listed(repeated)}.")
        self.fields = fields
        self.handler = handler

    def _complete(self, given: abc.Mapping[str, Any]) -> dict[str, Any]:
        """Check a user's values and fill in the defaults."""
        return {f.field: f._checked(given.get(f.field, f.default)) for f in self.fields}

    def _settings(self, values: abc.Mapping[str, Any], user: User) -> Any:
        """Call the handler and return its result, which may have to be awaited."""
        chosen = _Chosen({f.target: f._for_handler(values[f.field]) for f in self.fields})
        if self.handler is None:
            return chosen
        takes_user = len(inspect.signature(self.handler).parameters) > 1
        return self.handler(chosen, user) if takes_user else self.handler(chosen)
