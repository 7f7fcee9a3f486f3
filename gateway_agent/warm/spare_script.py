"""The first thing that a spare runs. Its argument is the directory for its member's files."""

import importlib
import json
import os
import sys
from pathlib import Path

_ADDED = "CLUSTER_GATEWAY_SPARE_ADDED"


def main() -> None:
    own = Path(__file__).absolute().parent
    order = json.loads((own / "spare.json").read_bytes())
    if _ADDED not in os.environ:
        # Python and the C library read some of these only as a process starts.
        added = {
            name: text for name, text in order["environment"].items() if name not in os.environ
        }
        environment = {**os.environ, **added, _ADDED: " ".join(added)}
        os.execve(sys.executable, [sys.executable, *sys.argv], environment)
    added_names = os.environ.pop(_ADDED).split()
    sys.path.insert(0, str(own / "agent.zip"))
    spare = importlib.import_module("cluster_gateway_agent.warm.spare")
    del sys.path[0]
    spare.serve(order, added_names, Path(sys.argv[1]))


if __name__ == "__main__":
    main()
