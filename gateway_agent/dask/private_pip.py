"""Runs pip for one member, and leaves alone the environment that the member shares with others.

Workers get this module as source text, so it imports only the standard library.
"""

from __future__ import annotations

import importlib
import os
import site
import subprocess
import sys
import sysconfig
import tempfile
import venv
from pathlib import Path


def install(requirements: list[str], options: list[str]) -> None:
    """Install into the member's own environment, whose packages this process then finds first."""
    prefix = _own_environment()
    library = _library(prefix)
    _put_first("PYTHONPATH", library)
    _put_first("PATH", prefix / "bin")
    # Only in a file does pip fill in a `${VARIABLE}`, which is how users pass it a token.
    listing = prefix / "requirements.txt"
    listing.write_text("\n".join(requirements), "utf-8")
    # The last option wins over any `--user`, whose directory the account's other clusters read.
    pip = [str(prefix / "bin/python"), "-m", "pip", "install", *options, "--no-user"]
    result = subprocess.run([*pip, "-r", str(listing)], capture_output=True, errors="replace")
    if result.returncode != 0:
        raise RuntimeError(f"pip could not install the packages:\n{result.stderr.strip()}")
    if str(library) not in sys.path:
        sys.path.insert(0, str(library))
    site.addsitedir(str(library))  # This follows the `.pth` files that the packages brought.
    importlib.invalidate_caches()


def _own_environment() -> Path:
    """Return a virtual environment that also sees all that the member can import.

    There, pip installs only what is lacking, and removes nothing from outside. With `--prefix` it
    would remove a shared package that it upgrades, and with `--target` install everything again.
    """
    scratch = os.environ.get("CLUSTER_GATEWAY_SCRATCH") or tempfile.gettempdir()
    prefix = Path(scratch, f"pip-{os.environ['CLUSTER_GATEWAY_MEMBER']}")
    prefix.mkdir(0o700, exist_ok=True)
    # The temporary directory may be shared, so another account could have made this one first.
    if prefix.lstat().st_uid != os.getuid():
        raise RuntimeError(f"{prefix} belongs to another account.")
    shared = _library(prefix) / "shared.pth"
    if not shared.exists():
        venv.create(prefix, symlinks=True)
        shared.write_bytes(os.fsencode("\n".join(sys.path)))
    return prefix


def _library(prefix: Path) -> Path:
    return Path(sysconfig.get_path("purelib", "posix_prefix", {"base": prefix}))


def _put_first(variable: str, directory: Path) -> None:
    others = os.environ.get(variable, "").split(os.pathsep)
    others = [one for one in others if one not in ("", str(directory))]
    os.environ[variable] = os.pathsep.join([str(directory), *others])
