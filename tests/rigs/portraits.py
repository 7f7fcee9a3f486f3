"""Compares members that were started in different ways."""

import os
import re
import signal
from pathlib import Path


def portrait():
    """What code can find out about its process."""
    import multiprocessing
    import random
    import resource
    import site
    import sys
    import sysconfig
    import tempfile

    import dask
    import numpy

    return {
        "is_warm": "cluster_gateway_warm" in sys.modules,
        "is_forked": "multiprocessing-fork" not in Path("/proc/self/cmdline").read_text(),
        "random": (
            random.random(),
            numpy.random.random(),
            bytes(multiprocessing.current_process().authkey),
        ),
        "same": {
            "environment": {**os.environ, "__DASK_PARENT_PID": "its own"},
            "settings": dask.config.config,
            "directory": str(Path.cwd()),
            "temporary": tempfile.gettempdir(),
            "path": [place for place in sys.path if "dask-scratch-space" not in place],
            "argv": sys.argv,
            "flags": str(sys.flags) if multiprocessing.parent_process() else None,
            "hash": hash("text") if multiprocessing.parent_process() else None,
            "encoding": (sys.getfilesystemencoding(), sys.stdout.write_through),
            "can_seek": (sys.__stdout__.seekable(), sys.__stderr__.seekable()),
            "input": str(Path("/proc/self/fd/0").readlink()),
            "blocked": signal.pthread_sigmask(signal.SIG_BLOCK, []),
            "on_child": signal.getsignal(signal.SIGCHLD),
            "account": (os.getresuid(), os.getresgid(), sorted(os.getgroups())),
            "own_files": Path("/proc/self/environ").stat().st_uid,
            "home": (
                dask.config.paths,
                site.getusersitepackages(),
                sysconfig.get_path("purelib", "posix_user"),
            ),
            "files": resource.getrlimit(resource.RLIMIT_NOFILE),
        },
    }


def portraits_of(cluster):
    """Of its scheduler and its one worker, with the cluster's own names taken out."""
    # By value, since members cannot import this module.
    function = _as_local(portrait)
    with cluster.get_client() as client:
        cluster.wait_for_workers(1)
        found = [client.run_on_scheduler(function), *client.run(function).values()]
        port = client.scheduler_info()["address"].rpartition(":")[2]
    for one in found:
        for key, value in one["same"].items():
            text = re.sub(r"-(warm|cold)/", "/", repr(_sorted(value)))
            text = re.sub(r"(CLUSTER-GATEWAY-PORT-\w+', )'\d+'", r"\1PORT", text)
            one["same"][key] = re.sub(rf"\b{port}\b", "PORT", text.replace(cluster.name, "NAME"))
    return found


def _as_local(function):
    return type(function)(function.__code__, {"os": os, "signal": signal, "Path": Path})


def _sorted(value):
    if isinstance(value, dict):
        return sorted((key.replace("_", "-"), _sorted(item)) for key, item in value.items())
    return value
