"""Takes over `dask worker` once it has loaded Dask, which is most of the time of its start.

That loading then goes on while the scheduler starts, and serves the nanny's worker too.
"""

from __future__ import annotations

import os
import sys
from pathlib import Path

from ..early import with_scheduler
from ..warm.standby import can_fork, keep_standbys

_READ_BY_NO_IMPORT = "CLUSTER_GATEWAY_", "__DASK_PARENT_PID"


def take_over(preload: str) -> None:
    """Run the command anew without the `preload` that has called this, and exit."""
    cli = sys.modules.get("distributed.cli.dask_worker")
    if cli is None or preload not in sys.argv:
        return  # Dask has not imported the preload before the worker's own process.
    files, place = Path(preload).parent, sys.argv.index(preload)
    if str(files) in sys.path:  # Dask has added it for the length of the import.
        sys.path.remove(str(files))
    lent = os.environ.pop("CLUSTER_GATEWAY_LENT", "")
    loaded_with = _what_imports_may_read()
    # The nanny would prefer these variables to what Dask's settings say.
    for name, _, value in (pair.partition("=") for pair in lent.split()):
        if os.environ.get(name) == value:
            del os.environ[name]
    arguments = with_scheduler(sys.argv[place + 1 :], os.environ, files)
    sys.argv[place - 1 :] = arguments
    if can_fork():
        keep_standbys(lambda: _what_imports_may_read() == loaded_with)
    cli.main(arguments, prog_name="dask worker")


def _what_imports_may_read() -> dict[str, str]:
    variables = os.environ.items()
    return {name: value for name, value in variables if not name.startswith(_READ_BY_NO_IMPORT)}
