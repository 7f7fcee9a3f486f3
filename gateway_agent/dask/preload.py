"""What the scheduler preloads. It stands in for the package in `agent.zip`, which lies beside it.

That package is not named `gateway_agent`, since the cluster may have another version installed.
"""

import importlib
import os

__path__ = [f"{os.environ['CLUSTER_GATEWAY_FILES']}/agent.zip/{__name__}"]

dask_setup = importlib.import_module(f"{__name__}.dask.agent").dask_setup
