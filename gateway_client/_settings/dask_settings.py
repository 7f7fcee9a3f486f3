"""Dask's module of settings. The command loads it alone, since the rest of Dask is slow to load."""

import importlib
import importlib.util
import sys
from typing import Any

_alone: Any = None


def dask_config() -> Any:
    if _alone and "dask" not in sys.modules:
        return _alone
    return importlib.import_module("dask.config")


def load_dask_config_alone() -> None:
    """No other thread may import Dask meanwhile. A later import of Dask begins afresh."""
    global _alone
    if "dask" in sys.modules or (spec := importlib.util.find_spec("dask")) is None:
        return
    sys.modules["dask"] = importlib.util.module_from_spec(spec)  # Its `__init__` is not run.
    try:
        _alone = importlib.import_module("dask.config")
    except (ImportError, AttributeError, ValueError):
        pass  # The usual import either works, or says which file of settings is malformed.
    finally:
        for name in list(sys.modules):
            if name.partition(".")[0] == "dask":
                del sys.modules[name]
