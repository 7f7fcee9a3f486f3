"""What the launcher has found out about the place where a module of the agent runs."""

from __future__ import annotations

import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any


class Place:
    def __init__(self) -> None:
        host, scratch = sys.argv[1:]
        self.host = host
        self.scratch = Path(tempfile.mkdtemp(prefix="gateway-", dir=scratch))
        self.files = Path(os.environ["CLUSTER_GATEWAY_FILES"])

    def settings(self, name: str) -> Any:
        return json.loads((self.files / name).read_bytes())
