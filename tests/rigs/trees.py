"""Searching directories that running programs are changing."""

import os
from pathlib import Path


def paths_below(top, pattern):
    """Like `top.rglob(pattern)`, sorted, but a directory may be removed during the search."""
    walk = os.walk(top)
    paths = (Path(parent, name) for parent, folders, files in walk for name in folders + files)
    return sorted(path for path in paths if path.match(pattern))
