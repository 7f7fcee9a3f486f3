"""Warns, in one message, of the versions that differ between this program and its cluster."""

import contextlib
import platform
import warnings
from collections.abc import Mapping
from importlib.metadata import PackageNotFoundError, version

from .._errors import GatewayWarning

_PACKAGES = {"dask": "dask", "distributed": "distributed", "spark": "pyspark"}


def warn_of_other_versions(theirs: Mapping[str, str]) -> None:
    ours = {"python": platform.python_version()}
    for name in (name for name in _PACKAGES if name in theirs):
        with contextlib.suppress(PackageNotFoundError):
            ours[name] = version(_PACKAGES[name])

    def significant(name: str, text: str) -> list[str]:
        return text.split(".")[: 2 if name in ("python", "spark") else None]

    differences = [
        f"{name} {text} here and {theirs[name]} there"
        for name, text in ours.items()
        if name in theirs and significant(name, text) != significant(name, theirs[name])
    ]
    if differences:
        # Dask would say the same again, as a table, if the connection gets that far.
        warnings.filterwarnings("ignore", r"(?s)Mismatched versions.*\| (python|dask|distributed) ")
        warnings.warn(
            f"This client and its cluster differ, so work may fail: {'; '.join(differences)}.",
            GatewayWarning,
            stacklevel=1,
        )
