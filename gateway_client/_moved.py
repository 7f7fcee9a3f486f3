"""Keeps pickles loadable that name a module of the first release.

A pickle names the private module that defined each class. Stored jobs, their results and the tasks
of running clusters can hold a pickled `Gateway`, `Job`, report or error, so when you move a class
that these contain, add its old name here.
"""

import pkgutil
import sys
from types import ModuleType


class _Discarded:
    """Stands in for a part of an `Api`, which `Api.__setstate__` makes anew."""


_NEW_NAMES = {
    "_attachment": {"State": "_clusters.tracker:TrackerState"},
    "_cluster": {"GatewayCluster": "_gateway:GatewayCluster"},
    "_http": {"Http": "_moved:_Discarded"},
    "_job": {"Job": "_jobs.job:Job"},
    "_job_api": {"JobApi": "_moved:_Discarded"},
    "_logins": {"saved_logins": "_settings.logins:saved_logins"},
}


class _OldModule(ModuleType):
    def __getattr__(self, name: str) -> object:
        package, _, module = self.__name__.partition(".")
        if name not in _NEW_NAMES[module]:
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        return pkgutil.resolve_name(f"{package}.{_NEW_NAMES[module][name]}")


def register_old_modules() -> None:
    for name in (f"{__package__}.{module}" for module in _NEW_NAMES):
        sys.modules[name] = _OldModule(name)
