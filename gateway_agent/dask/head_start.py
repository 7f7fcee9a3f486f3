"""Takes over `dask worker` once it has loaded Dask, which is most of the time of its start.

That loading then goes on while the scheduler starts, and serves the nanny's worker too.
"""

from __future__ import annotations

import os
import sys
from pathlib import Path

from ..early import PLACEHOLDER, with_scheduler
from ..warm.standby import can_fork, keep_standbys

_READ_BY_NO_IMPORT = "CLUSTER_GATEWAY_", "__DASK_PARENT_PID"


def take_over(preload: str) -> None:
    """Run the command anew without the `preload` that has called this, and exit."""
    if "distributed.cli.dask_worker" not in sys.modules or preload not in sys.argv:
        return  # Dask has not imported the preload before the worker's own process.
    # Dask has put the preload's directory on the path, and takes it off as this exits.
    files = Path(preload).parent
    sys.path[:] = [place for place in sys.path if place != str(files)]
    try:
        _run(files, sys.argv.index(preload))
    finally:
        sys.path.insert(0, str(files))


def _run(files: Path, place: int) -> None:
    """`place` is that of the preload among the arguments. The gateway's own follow it."""
    lent = os.environ.pop("CLUSTER_GATEWAY_LENT", "")
    loaded_with = _what_imports_may_read()
    # The nanny would prefer these variables to what Dask's settings say.
    for name, _, value in (pair.partition("=") for pair in lent.split()):
        if os.environ.get(name) == value:
            del os.environ[name]
    arguments = sys.argv[place + 1 :]
    if arguments[0].endswith(PLACEHOLDER):
        member = arguments[arguments.index("--name") + 1]
        arguments = with_scheduler(arguments, os.environ, files, member)
    sys.argv[place - 1 :] = arguments
    if can_fork():
        keep_standbys(lambda: _what_imports_may_read() == loaded_with)
    sys.modules["distributed.cli.dask_worker"].main(arguments, prog_name="dask worker")


def _what_imports_may_read() -> dict[str, str]:
    variables = os.environ.items()
    return {name: value for name, value in variables if not name.startswith(_READ_BY_NO_IMPORT)}
