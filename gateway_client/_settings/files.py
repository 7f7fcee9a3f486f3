"""Writes the files that hold secrets."""

import tempfile
from pathlib import Path

from .._errors import GatewayRequestError


def write_private(path: Path, text: str) -> None:
    """Replace the file atomically, with one that only its owner can read."""
    try:
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as file:
            file.write(text)
        Path(file.name).replace(path)
    except OSError as error:
        raise GatewayRequestError(f"Cannot write {path}: {error.strerror}.") from None
