"""The tokens that `gateway login` has saved, by the gateway's address. The latest is last."""

from __future__ import annotations

import json
import os
from pathlib import Path

from .._errors import GatewayRequestError
from .files import write_private


def state_directory() -> Path:
    return Path(os.environ.get("CLUSTER_GATEWAY_STATE_DIR") or "~/.cluster-gateway").expanduser()


def saved_logins() -> dict[str, str]:
    try:
        return dict(json.loads((path := state_directory() / "logins.json").read_bytes()))
    except (OSError, RuntimeError):
        return {}
    except (TypeError, ValueError):
        raise GatewayRequestError(f"{path} is damaged. Delete it, and log in again.") from None


def save_login(address: str, token: str | None) -> Path:
    """Save the token for `address`, or forget it if `token` is None. Return the file's path."""
    logins = {known: saved for known, saved in saved_logins().items() if known != address}
    path = state_directory() / "logins.json"
    write_private(path, json.dumps(logins | ({address: token} if token else {}), indent=2))
    return path
