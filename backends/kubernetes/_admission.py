"""Dry runs, in which Kubernetes judges a pod as it later would, webhooks and quotas included."""

import json
import secrets
from typing import Any

from cachetools import TTLCache

from gateway_server.backends import Launch, Member, PermanentError, Resources, Role, Settings, Shape

from . import _labels, _spares
from ._api import Api, ApiError, path_for
from ._objects import Objects


class Admission:
    def __init__(self, api: Api, objects: Objects, remembered_for: float) -> None:
        self._api, self._objects = api, objects
        self._verdicts: TTLCache[str, dict[str, Any]] = TTLCache(256, remembered_for)

    async def try_member(
        self, role: Role, owner: str, resources: Resources, settings: Settings
    ) -> dict[str, Any] | None:
        """Return what `_spares.admitted` says of the pod, or None if a quota hides that."""
        member, sent = self._trial(role, owner, resources, settings)
        question = json.dumps([owner, role, settings], sort_keys=True)
        try:
            self._verdicts[question] = verdict = await self._dry_run(member, sent)
        except ApiError as error:
            # There may be room by the time that workers are asked for, and spares make room.
            if error.is_quota and (role is Role.WORKER or await self._has_spares(member)):
                return self._verdicts.get(question)  # A spare needs no more of the quota.
            raise
        return verdict

    async def try_spare(self, shape: Shape, pool: str, role: Role) -> None:
        member, sent = self._trial(role, "", shape.resources, shape.settings)
        _spares.as_spare(sent, self._objects, pool)
        if await self._dry_run(member, sent) != shape.settings["admitted"]:
            raise PermanentError("An admission webhook changes a spare and a member differently.")

    def _trial(
        self, role: Role, owner: str, resources: Resources, settings: Settings
    ) -> tuple[Member, dict[str, Any]]:
        trial = f"trial-{secrets.token_hex(4)}"
        member = Member(f"{trial}-{role}", role, trial, owner, settings=settings)
        launch = Launch(member, Shape(resources, {}, "trial.py", settings), {})
        return member, self._objects.pod(launch, [])

    async def _dry_run(self, member: Member, sent: dict[str, Any]) -> dict[str, Any]:
        pod = await self._api.create("pods", member, sent, dryRun="All")
        return _spares.admitted(sent, pod, member)

    async def _has_spares(self, member: Member) -> bool:
        selector = f"{_labels.GATEWAY}={self._objects.gateway},{_labels.POOL}"
        path = path_for(member, "pods")
        return bool((await self._api.call("GET", path, labelSelector=selector, limit=1))["items"])
