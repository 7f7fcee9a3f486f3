"""Serves builders. A builder runs its owner's code, so it is trusted only as far as its owner."""

import time
from dataclasses import replace
from typing import Annotated

from packaging.specifiers import SpecifierSet
from pydantic import BaseModel, Field

from gateway_agent.software.messages import BuildOrders

from .._engines import Engines
from .._errors import NotFound
from .._model import (
    DONE,
    Archive,
    Cluster,
    Contents,
    Packages,
    Platform,
    Reason,
    SoftwareRules,
    without_logins,
)
from .._registry import Content, Registry, Transaction
from .._text import storable
from .check_in import check_in
from .gateways_uv import gateways_uv
from .member_uploads import MemberUploads
from .software_messages import PlatformFacts, Sha256, Version, Versions

_LONGEST_STEP = 200


class BuildResult(BaseModel):
    sha256: Sha256
    needs: PlatformFacts
    python: Version
    installed: Versions


class BuildEnding(BaseModel):
    """Builders outlive upgrades: a new field needs a default, and unknown ones are ignored."""

    result: BuildResult | None = None
    failure: Annotated[str, Field(max_length=4000)] = "The builder gave no reason."


class Builders:
    def __init__(
        self, registry: Registry, engines: Engines, rules: SoftwareRules, storage: int
    ) -> None:
        self.uploads = MemberUploads(registry, "A build, compressed,", rules.max_size, storage)
        self._registry, self._engines, self._rules = registry, engines, rules

    async def check_in(self, build: Cluster, instance: str, platform: Platform) -> BuildOrders:
        """Return the builder's orders. If two were launched, only the first gets them."""
        packages, rules = build.packages, self._rules
        assert packages and build.builds
        await self._registry.clusters.update(build.name, lambda one: check_in(one, instance))
        uv = await gateways_uv()
        return {
            "python": packages.python,
            "site_python_will_do": allows_python(packages, str(platform.python)),
            "uses_site": build.builds.uses_site,
            "pip": list(packages.pip),
            "constraints": list(packages.constraints),
            "excluded": list(packages.excluded),
            "is_exact": packages.is_exact,
            "conda": list(packages.conda),
            "channels": list(packages.channels),
            "has_inputs": packages.inputs is not None,
            "kept_from_site": list(self._engines[build.engine].optional_requirements),
            "uv": uv.sha256 if uv and uv.system == platform.system else None,
            "indexes": len(rules.indexes),
            "proxied_channels": list(rules.channels),
            "max_size": rules.max_size,
            "cache": {
                "directory": rules.node_cache,
                "owner": self._registry.cache_key(build.owner),
            },
            "urls": self._registry.replicas.urls(build.backend),
        }

    async def inputs(self, build: Cluster) -> Content:
        if not (build.packages and build.packages.inputs):
            raise NotFound("The build has no files of its own.")
        return await self._registry.blobs.open(build.packages.inputs.blob)

    async def uv(self) -> Content:
        if not (uv := await gateways_uv()):
            raise NotFound("This replica of the gateway has no uv.")
        return uv.content

    async def note_step(self, build: Cluster, step: str) -> None:
        text = storable(without_logins(" ".join(step.split())))[:_LONGEST_STEP]

        def edit(draft: Cluster) -> None:
            if draft.primary and draft.running_at and not draft.stop_reason:
                draft.members.put(replace(draft.primary, waiting=text))

        await self._registry.clusters.update(build.name, edit)

    async def end(self, build: Cluster, ending: BuildEnding) -> None:
        """Commit the build's end together with its result. A report that is repeated is ignored."""
        if build.stop_reason:
            return
        message = storable(without_logins(ending.failure))
        reason, save = Reason("build_failed", message, True, build.primary_id), None
        if result := ending.result:
            [blob] = await self._registry.blobs.uploads.finished(build.owner, [result.sha256])
            contents = Contents(result.needs.platform(), result.python, result.installed)
            archive = Archive(result.sha256, blob.size, blob.id)
            save = self._registry.builds.saving(build, archive, contents)
            reason = Reason(DONE, "The build is done.")

        def edit(transaction: Transaction) -> None:
            draft = transaction.draft(self._registry.clusters, build.name)
            if draft and not draft.stop_reason:
                draft.stop(time.time(), reason)
                if save:
                    transaction.execute(save)

        await self._registry.store.write(edit, alone=save is not None)


def allows_python(packages: Packages, version: str) -> bool:
    if packages.python is None:
        return True
    return SpecifierSet(packages.python).contains(version.rstrip("+"), prereleases=True)
