"""Checks that every name in a config means something."""

from collections.abc import Iterable
from typing import Any

from traitlets.config import Config, Configurable, LoggingConfigurable

from .._errors import StartupError
from .._http_client import HttpClient
from .._text import suggestion
from ..auth import Authenticator
from ..backends import Backend
from . import compat, plugins
from .blob_storage import BlobStorage
from .costs import Costs
from .notifications import Notifications
from .quotas import Quotas
from .sections import DaskGateway, Proxy
from .software import Software

Sections = dict[str, type[Configurable]]


def sections_of(classes: Iterable[type[Configurable]]) -> Sections:
    """Return the sections that configure `classes`: their own and their bases', bases first."""
    return {
        base.__name__: base
        for cls in classes
        for base in reversed(cls.__mro__)
        if issubclass(base, Configurable) and base not in (Configurable, LoggingConfigurable)
    }


def installed_sections() -> Sections:
    backends = plugins.installed(Backend)
    cluster_configs: list[Any] = [cls.cluster_config_class.default() for cls in backends]
    authenticators = plugins.installed(Authenticator)
    return sections_of(
        [
            DaskGateway,
            Proxy,
            HttpClient,
            Quotas,
            Costs,
            BlobStorage,
            Software,
            Notifications,
            *authenticators,
            *backends,
            *cluster_configs,
        ]
    )


def check_names(config: Config, in_use: Sections) -> list[str]:
    """Raise for an unknown name, and return a warning for each section that has no effect."""
    has_unused = any(section not in in_use for section in config)
    known = (installed_sections() if has_unused else {}) | in_use
    mistakes, warnings = [], []
    for section, settings in config.items():
        if section in known:
            mistakes += _unknown_settings(section, settings, known)
        elif section not in compat.OPTIONAL_SECTIONS:
            mistakes.append(f"There is no section c.{section}.{suggestion(section, known)}")
        if section not in in_use and settings:
            warnings.append(f"c.{section} has no effect: this gateway does not use that class.")
    if mistakes:
        raise StartupError("\n".join(mistakes))
    return warnings


def _unknown_settings(section: str, settings: object, known: Sections) -> list[str]:
    if not isinstance(settings, Config):
        return [f"c.{section} is a section; assign to one of its settings."]
    names = known[section].class_trait_names(config=True)
    mistakes = []
    for name in settings:
        if name not in names:
            owners = [s for s, cls in known.items() if name in cls.class_trait_names(config=True)]
            hint = f" It belongs in c.{owners[0]}." if owners else suggestion(name, names)
            mistakes.append(f"There is no setting c.{section}.{name}.{hint}")
    return mistakes
