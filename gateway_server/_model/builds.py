"""A build installs packages on a backend, and leaves them in an archive.

While it is under way it is a cluster record whose only member is the builder. So a builder is
launched, watched, counted and swept like any other member.
"""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field

from .blueprint import Blueprint
from .records import BuildOrder, Cluster
from .software import Archive, Software
from .spec import ClusterSpec


@dataclass(frozen=True, slots=True)
class Platform:
    """What a node has before any software is added, or the part of that which a build needs."""

    system: str
    """The operating system, processor and C library, such as `linux-x86_64-glibc`."""
    libc: tuple[int, ...]
    python: str | None
    """The version. A build that brings its own Python needs none."""
    packages: Mapping[str, str] = field(repr=False)
    """Versions by name. The names of conda's packages begin with `conda:`."""

    def lacks(self, needs: "Platform") -> str | None:
        """Say in what this platform differs from the one that a build needs, if in anything."""
        if self.system != needs.system:
            return f"{self.system} and not {needs.system}"
        if self.libc < needs.libc:
            return "an older C library"
        if needs.python and minor_version(self.python or "") != minor_version(needs.python):
            return f"Python {self.python} and not {needs.python}"
        for name, version in needs.packages.items():
            if self.packages.get(name) != version:
                return f"no {name} {version}"
        return None


@dataclass(frozen=True, slots=True)
class Contents:
    """What a build that has succeeded consists of."""

    needs: Platform
    python: str
    installed: Mapping[str, str] = field(repr=False)
    """The versions of the packages in the archive. The others are in `needs`."""

    @property
    def versions(self) -> dict[str, str]:
        return {**self.needs.packages, **self.installed}


@dataclass(frozen=True, slots=True)
class FinishedBuild:
    name: str
    archive: Archive
    contents: Contents
    used_at: float


def new_build(
    name: str,
    cluster: Cluster,
    software: Software,
    now: float,
    group: str | None = None,
    *,
    uses_site: bool = True,
) -> Cluster:
    """Return a build whose builder is placed like the workers of `group`, or like the scheduler."""
    assert software.packages is not None
    spec = ClusterSpec(
        scheduler=dataclasses.replace(cluster.spec.member(group), backend=None),
        groups={},
        max_workers=0,
        max_cores=None,
        max_memory=None,
        idle_timeout=0,
        max_lifetime=software.build_time_limit,
        adaptive_period=cluster.spec.adaptive_period,
        orphan_timeout=cluster.spec.orphan_timeout,
    )
    blueprint = Blueprint(cluster.backend_of(group), cluster.engine, {}, spec)
    build = blueprint.build(name, cluster.owner, cluster.owner_groups, now)
    build.driver_of, build.tags = cluster.name, cluster.tags
    build.builds = BuildOrder(software.packages.digest, uses_site)
    build.software = dataclasses.replace(software, code=None)
    return build


def progress_of(build: Cluster) -> str:
    """Say what a build that is under way is doing."""
    if build.is_in_line:
        return "The build of its software waits in line for room."
    step = build.primary.waiting if build.primary else None
    if build.running_at is None:
        return f"The build of its software is starting. {step or ''}".strip()
    return f"Its software is being built. {step or ''}".strip()


def minor_version(version: str) -> list[str]:
    return version.split(".")[:2]
