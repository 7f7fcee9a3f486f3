"""What the launcher tells a module of the agent about the member in which it runs."""

from __future__ import annotations

import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any


class MemberContext:
    def __init__(self) -> None:
        host, scratch = sys.argv[1:]
        self.host = host
        """The name at which other members reach this one. An IPv6 address is in brackets."""
        self.scratch = Path(tempfile.mkdtemp(prefix="gateway-", dir=scratch))
        """A new, private directory."""
        self.files = Path(os.environ["CLUSTER_GATEWAY_FILES"])
        """The directory with the files that the gateway sent."""

    def settings(self, name: str) -> Any:
        """Read one of the JSON files that the gateway sent."""
        return json.loads((self.files / name).read_bytes())
