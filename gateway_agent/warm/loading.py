"""What a fork server or a spare loads, and what the loading has depended on."""

from __future__ import annotations

import contextlib
import importlib
import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ..digest import agent_digest

# These are read from C as a process or a library starts, where `_noting_reads` cannot see it.
_READ_AT_START = (
    *("PYTHON", "LD_", "GLIBC_", "MALLOC_", "LANG", "LC_", "LOCPATH", "TZ", "HOME", "OPENSSL_"),
    "SSL_",
    *("OMP_", "GOMP_", "KMP_", "MKL_", "OPENBLAS_", "GOTO", "BLIS_", "NPY_", "NUMPY_"),
    *("ARROW_", "JE_", "MIMALLOC_", "CUDA_", "UCX_"),
    "DASK_",  # Dask copies many settings into constants as it loads.
)
_SHARED = (
    "dask.distributed",
    "distributed.shuffle",
    "encodings.idna",
    "tornado.platform.asyncio",
    "..early",
    "..software.start",
)
_SCHEDULER = ("distributed.cli.dask_scheduler", "..dask.agent")
_WORKER = (
    "distributed.cli.dask_worker",
    "dask.multiprocessing",
    "multiprocessing.popen_spawn_posix",
    "multiprocessing.queues",
    "multiprocessing.resource_tracker",
    "multiprocessing.synchronize",
    "numpy.random",
)

settings_read: list[dict[str, Any]] = []
"""The contents of the files of Dask's settings."""
digest = ""
"""That of the agent which was loaded."""
_loaded_with: dict[str, str] = {}
_read: set[str] = set()
_missing: set[str] = set()


def scheduler() -> list[str]:
    return _load(_SCHEDULER, "distributed.scheduler.http.routes")


def worker() -> list[str]:
    return _load(_WORKER, None)


def conflicts(environment: Mapping[str, str]) -> list[str]:
    """Return the variables that differ from those at the loading, and are too late to change."""
    return sorted(
        name
        for name in {*environment, *_loaded_with}
        if environment.get(name) != _loaded_with.get(name)
        and (name in _read or name.startswith(_READ_AT_START))
    )


def started_with(name: str) -> str | None:
    return _loaded_with.get(name)


def looked_for() -> set[str]:
    """Return the packages that the loading has imported, or has tried to."""
    return {name.partition(".")[0] for name in (*sys.modules, *_missing)}


def _load(modules: tuple[str, ...], routes: str | None) -> list[str]:
    """Import what members need. Returns the paths from which Dask's settings come."""
    global digest
    digest = agent_digest()
    with _noting_reads():
        with _noting_missing():
            import dask.config
            from distributed.versions import get_versions

            for module in (*_SHARED, *modules, *(dask.config.get(routes) if routes else ())):
                with contextlib.suppress(ImportError):  # Dask then does without it too.
                    importlib.import_module(module, __package__)
        # This loads NumPy and pandas. A member calls it again, and looks anew for what is missing.
        get_versions()
        _load_certificates()
        if routes:
            _compile_routes(dask.config.get(routes))
    _loaded_with.update(os.environ)
    settings_read.extend(dask.config.collect_yaml(dask.config.paths))
    # The launcher looks for this name.
    sys.modules["cluster_gateway_warm"] = importlib.import_module(".commands", __package__)
    files = [file for path in dask.config.paths for file in Path(path).glob("*")]
    return [*dask.config.paths, *map(str, files)]


def _compile_routes(modules: list[str]) -> None:
    """This leaves their patterns in the cache of `re`."""
    from tornado.routing import PathMatches

    for module in modules:
        for pattern, *_ in getattr(sys.modules.get(module), "routes", ()):
            PathMatches(pattern if pattern.startswith("/") else f"/{pattern}")


def _load_certificates() -> None:
    """Tornado reads the system's certificates for its first TLS stream, and never uses them."""
    from tornado import netutil

    if callable(load := getattr(netutil, "_client_ssl_defaults", None)):
        load()


@contextlib.contextmanager
def _noting_missing() -> Iterator[None]:
    class LastFinder:
        def find_spec(self, name: str, *_: object) -> None:
            _missing.add(name)

    sys.meta_path.append(finder := LastFinder())
    try:
        yield
    finally:
        sys.meta_path.remove(finder)


@contextlib.contextmanager
def _noting_reads() -> Iterator[None]:
    class Noting(os._Environ):  # type: ignore[type-arg]
        def __getitem__(self, name: str) -> str:
            # Going through all variables, as Dask does for its prefix, depends on none.
            if sys._getframe(1).f_code.co_name != "__iter__":
                _read.add(name)
            return str(super().__getitem__(name))

    os.environ.__class__ = Noting
    try:
        yield
    finally:
        os.environ.__class__ = os._Environ
