"""Fetches the real packages that the tests of software serve, so that no test needs the network.

Usage: python -m tests.rigs.fetch_packages
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]
CACHE = REPOSITORY / ".cache/software"
WHEELS, CHANNEL, CONDA_ENVIRONMENT = CACHE / "wheels", CACHE / "channel", CACHE / "conda"

OTHER_PYTHON = "3.13" if sys.version_info[:2] == (3, 12) else "3.12"
CLIENTS_NEEDS = ["aiohttp", "click", "dask[array]", "distributed", "pathspec", "rich"]
FOR_WORK = ["dask[dataframe]", "xarray", "joblib", "prefect-dask"]
FOR_NOTEBOOKS = ["nbclient", "ipykernel"]
OLDER = "toolz==0.12.1"
"""The site has a newer version."""


def main():
    shutil.rmtree(CACHE, ignore_errors=True)
    packages = CACHE / "conda-packages"
    create = ["micromamba", "create", "--quiet", "--yes", "--channel", "conda-forge"]
    create += ["--prefix", CONDA_ENVIRONMENT, f"python={OTHER_PYTHON}", "pip", "jq", "six"]
    subprocess.run(create, env=os.environ | {"CONDA_PKGS_DIRS": str(packages)}, check=True)
    make_channel(packages)
    pinned = "--constraint", REPOSITORY / "constraints.txt"
    for python in (sys.executable, CONDA_ENVIRONMENT / "bin/python"):
        download = [python, "-m", "pip", "download", "--quiet", "--dest", WHEELS]
        subprocess.run([*download, *pinned, *CLIENTS_NEEDS, *FOR_WORK, "bokeh"], check=True)
    download = [sys.executable, "-m", "pip", "download", "--quiet", "--dest", WHEELS]
    subprocess.run(
        [*download, *pinned, "py-rattler", "setuptools", "uv", *FOR_NOTEBOOKS], check=True
    )
    # The system's Python may be a patch release that needs async-timeout.
    subprocess.run([*download, OLDER, "async-timeout==5.0.1"], check=True)


def make_channel(packages):
    """Make a conda channel of the packages that the environment was made from."""
    repodata = {"noarch": {"packages": {}, "packages.conda": {}}}
    for file in (CONDA_ENVIRONMENT / "conda-meta").glob("*.json"):
        record = json.loads(file.read_bytes())
        name, subdir = record["fn"], record["subdir"]
        (CHANNEL / subdir).mkdir(parents=True, exist_ok=True)
        shutil.move(next(packages.rglob(name)), CHANNEL / subdir / name)
        kept = "name", "version", "build", "build_number", "depends", "subdir", "sha256", "size"
        entry = {key: record[key] for key in (*kept, "noarch", "timestamp") if key in record}
        lists = repodata.setdefault(subdir, {"packages": {}, "packages.conda": {}})
        lists["packages.conda" if name.endswith(".conda") else "packages"][name] = entry
    for subdir, lists in repodata.items():
        (CHANNEL / subdir / "repodata.json").write_text(
            json.dumps({"info": {"subdir": subdir}, **lists})
        )
    shutil.rmtree(packages)


if __name__ == "__main__":
    main()
