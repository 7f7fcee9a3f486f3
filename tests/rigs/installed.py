"""The files of packages in this environment, for building others without a package index."""

import sysconfig
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

NOT_NEEDED = {"site-packages", "test", "tests", "idlelib", "tkinter", "lib2to3", "ensurepip"}


def distributions(*wanted):
    """The names of those wanted and of all that they need."""
    seen, queue = set(), [Requirement(text) for text in wanted]
    while queue:
        requirement = queue.pop()
        found = metadata.distribution(requirement.name)
        for extra in {"", *requirement.extras}:
            if (found.name, extra) not in seen:
                seen.add((found.name, extra))
                needs = map(Requirement, found.requires or [])
                queue += [n for n in needs if not n.marker or n.marker.evaluate({"extra": extra})]
    return {name for name, _ in seen}


def package_files(names, destination):
    """Whole top-level folders, by their new paths, so that compiled files come along."""
    site = Path(sysconfig.get_path("purelib"))
    found = [d for d in metadata.distributions(path=[str(site)]) if d.name in names]
    tops = {file.parts[0] for distribution in found for file in distribution.files}
    paths = [site / top for top in tops if not top.startswith(("..", "__"))]
    return {
        f"{destination}/{file.relative_to(site)}": file for p in paths for file in files_below(p)
    }


def files_below(top):
    if top.is_file():
        return [top]
    skipped = [
        path for path in top.iterdir() if path.name in NOT_NEEDED or path.name.startswith("config-")
    ]
    # Another process may be compiling a module, into a file that it is about to rename.
    lasting = (path for path in top.iterdir() if ".pyc." not in path.name)
    wanted = (path for path in lasting if path not in skipped and path.exists())
    return [file for path in wanted for file in files_below(path) if ".opt-" not in file.name]
