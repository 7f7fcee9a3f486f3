"""The way into the process of any `dask worker`. Dask imports it as it reads its arguments.

It reads no variable, since a container that wraps the command may pass on only Dask's.
"""

import importlib
import sys
from pathlib import Path

sys.path.insert(0, _archive := str(Path(__file__).with_name("agent.zip")))
_head_start = importlib.import_module("cluster_gateway_agent.dask.head_start")
sys.path.remove(_archive)

_head_start.take_over(__file__)
