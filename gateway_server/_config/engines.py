"""Builds the engines: those that are built in, and any other that a backend offers."""

from collections.abc import Iterable

from traitlets.config import Config

from .._engines import BUILT_IN, AgentArchive, Engine, Engines
from .._errors import StartupError
from .._model import ENGINE_CLASS
from .._text import shown
from ..backends import Backend
from . import plugins


def build_engines(config: Config, backends: Iterable[Backend]) -> Engines:
    """A name in a backend's `engines` is built in, is an entry point, or has an `engine_class`."""
    entries = [entry for backend in backends for entry in backend.engines.items()]
    classes: dict[str, type[Engine]] = {}
    for name, settings in entries:
        if ENGINE_CLASS in settings:
            cls = _engine_class(name, settings[ENGINE_CLASS])
            if classes.setdefault(name, cls) is not cls:
                raise StartupError(f"The backends give the engine {name!r} different classes.")
    classes = BUILT_IN | classes
    for name, _ in entries:
        if name not in classes:
            classes[name] = _engine_class(name, name)
    return Engines(cls(config=config) for cls in classes.values())


def _engine_class(name: str, value: object) -> type[Engine]:
    cls = plugins.find_class(Engine, value, BUILT_IN)
    if (own := getattr(cls, "name", None)) != name:
        raise StartupError(f"{cls.__name__} is the engine {shown(own)}, not {shown(name)}.")
    if cls.agent_package:
        try:
            AgentArchive({name: cls.agent_package})
        except ImportError as error:
            raise StartupError(f"Cannot load the agent of the engine {name!r}. {error}.") from None
    return cls
