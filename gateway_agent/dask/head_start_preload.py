"""The way into the process of any `dask worker`. Dask imports it as it reads its arguments."""

import importlib
import os
import sys

sys.path.insert(0, _archive := f"{os.environ['CLUSTER_GATEWAY_FILES']}/agent.zip")
_head_start = importlib.import_module("cluster_gateway_agent.dask.head_start")
sys.path.remove(_archive)

_head_start.take_over(__file__)
