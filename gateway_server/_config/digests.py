"""Tells which settings differ between two readings of a config, without keeping their values."""

import functools
import hashlib
import os
import re
import sys
from collections.abc import Iterator, Mapping, Set
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType

from traitlets import EventHandler, TraitType
from traitlets.config import Config, Configurable

from ..options import Field, Options

_NAMES_A_CERTIFICATE = re.compile(r"cert|(^|_)ca(_|$)|(tls|client)_key")


def setting_digests(config: Config) -> dict[str, str]:
    """By names such as `Quotas.user`. Each setting of each backend's entry has its own."""
    values: dict[str, object] = {}
    for section, settings in config.items():
        for name, value in settings.items() if isinstance(settings, Config) else ():
            if (section, name) == ("DaskGateway", "backends") and isinstance(value, Mapping):
                values |= {"DaskGateway.backends": list(value), **dict(_entries(value))}
            elif _NAMES_A_CERTIFICATE.search(name) and isinstance(value, str):
                values[f"{section}.{name}"] = value, _content(value)
            else:
                values[f"{section}.{name}"] = value
    return {name: digest_of(value) for name, value in values.items()}


def entry_of(backend: str) -> str:
    return f"DaskGateway.backends[{backend!r}]"


def digest_of(value: object) -> str:
    return hashlib.sha256(ascii(_described(value, ())).encode()).hexdigest()


def _entries(backends: Mapping[str, object]) -> Iterator[tuple[str, object]]:
    for backend, entry in backends.items():
        own = entry if isinstance(entry, Mapping) else {"backend_class": entry}
        yield from ((f"{entry_of(backend)}[{name!r}]", value) for name, value in own.items())


def _content(name: str) -> bytes | None:
    path = os.path.expanduser(name)  # noqa: PTH111  Unlike `Path`'s, these two never raise.
    return Path(path).read_bytes() if os.path.isfile(path) and os.access(path, os.R_OK) else None  # noqa: PTH113


def _described(value: object, above: tuple[int, ...]) -> object:
    """Code in the config file counts with all that it refers to, and imported code by its name."""
    if id(value) in above or isinstance(value, Config):
        return "..."

    def inner(part: object) -> object:
        return _described(part, (*above, id(value)))

    match value:
        case Mapping():
            return [(inner(key), inner(item)) for key, item in value.items()]
        case Set():
            return sorted(ascii(inner(item)) for item in value)
        case list() | tuple():
            return list(map(inner, value))
        case type() | FunctionType() if _is_imported(value):
            return value.__module__, value.__qualname__
        case type():
            own = {k: v for k, v in vars(value).items() if callable(v) or not _is_machinery(k)}
            return value.__qualname__, inner(value.__bases__), inner(own)
        case FunctionType():
            used = {name: value.__globals__.get(name) for name in _names_in(value.__code__)}
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            return inner([value.__code__, value.__defaults__, value.__kwdefaults__, used, cells])
        case CodeType():
            return value.co_code, value.co_names, inner(value.co_consts)
        case TraitType():
            return type(value).__name__, inner(value.default_value)
        case Options() | Field():
            return type(value).__name__, inner(vars(value))
        case str() | bytes():
            return value
    return inner(parts) if (parts := _parts(value)) else re.sub(r" at 0x\w+", "", repr(value))


def _parts(value: object) -> list[object]:
    """Return what is inside an object whose `repr` would hide it."""
    match value:
        case staticmethod() | classmethod():
            return [value.__func__]
        case MethodType():
            return [value.__func__, value.__self__]
        case property():
            return [value.fget, value.fset]
        case functools.partial():
            return [value.func, value.args, value.keywords]
        case functools.cached_property() | EventHandler():
            return [value.func]
        case _ if callable(value) and hasattr(value, "__wrapped__"):
            return [value.__wrapped__]
        case _ if hasattr(value, "__dict__") and not _is_imported(type(value)):
            return [] if isinstance(value, ModuleType) else [type(value), vars(value)]
    return []


def _is_imported(value: type | FunctionType) -> bool:
    """What the config file defines claims to be of `builtins`, or of no module that exists."""
    return value.__module__ != "builtins" and value.__module__ in sys.modules


def _is_machinery(attribute: str) -> bool:
    """Python and traitlets add these to every class."""
    return attribute.startswith("__") or (attribute[0] == "_" and attribute in vars(Configurable))


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
