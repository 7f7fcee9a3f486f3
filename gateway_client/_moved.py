"""Keeps pickles loadable that name a module of the first release.

A pickle names the private module that defined each class. Stored jobs, their results and the tasks
of running clusters can hold a pickled `Gateway`, `Job`, report or error, so when you move a class
that these contain, add its old name here.
"""

import sys
from types import ModuleType

from ._clusters.tracker import TrackerState
from ._gateway import GatewayCluster
from ._jobs.job import Job
from ._settings.logins import saved_logins


class _Discarded:
    """Stands in for a part of an `Api`, which `Api.__setstate__` makes anew."""


_OLD_MODULES: dict[str, dict[str, object]] = {
    "_attachment": {"State": TrackerState},
    "_cluster": {"GatewayCluster": GatewayCluster},
    "_http": {"Http": _Discarded},
    "_job": {"Job": Job},
    "_job_api": {"JobApi": _Discarded},
    "_logins": {"saved_logins": saved_logins},
}


def register_old_modules() -> None:
    for name, contents in _OLD_MODULES.items():
        module = ModuleType(f"{__package__}.{name}")
        vars(module).update(contents)
        sys.modules[module.__name__] = module
