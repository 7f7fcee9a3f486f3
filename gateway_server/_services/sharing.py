"""Giving others access to a cluster, and taking it back."""

import asyncio
import contextlib
import re
import time
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Literal

from .._errors import Conflict, Forbidden, Invalid
from .._model import Cluster, Right, Share
from .._registry import Registry
from .._text import listed, shown
from ..models import InvalidUserName, User
from .clusters import Changed, Clusters
from .join_tickets import revoke_unshared

MOST_SHARES = 100

_Kind = Literal["user", "group"]
_ON_GIVING = (
    "They can run code as you. Their TLS credentials work until the cluster is stopped, "
    "even if you take the share back."
)
_ON_TAKING = "TLS credentials that they have fetched work until the cluster is stopped."


class Sharing:
    def __init__(self, registry: Registry, clusters: Clusters) -> None:
        self._registry = registry
        self._clusters = clusters

    async def share(
        self, user: User, name: str, kind: _Kind, whom: str, access: Literal["view", "use"]
    ) -> Changed:
        wanted = Share(kind, _checked(kind, whom), access, time.time())

        def edit(draft: Cluster) -> str | None:
            if (kind, wanted.name) == ("user", draft.owner):
                raise Invalid("The cluster is yours already.")
            old, others = _split(draft, kind, wanted.name)
            if len(others) >= MOST_SHARES:
                raise Conflict(f"A cluster can have {MOST_SHARES} shares. Use a group.")
            if not old or old.access != access:
                # A changed share keeps its date, and so its dashboard link.
                draft.shares = (*others, replace(old, access=access) if old else wanted)
                message = f"Shared with the {kind} {wanted.name}, to {access}."
                draft.note(time.time(), "shared", message, by=user.name)
                revoke_unshared(draft, user.name)
            of_secrets = _about_secrets(draft, access)
            if access == "use":
                return f"{of_secrets} {_ON_GIVING}".strip()
            return f"{of_secrets} {_ON_TAKING if old and old.access == 'use' else ''}".strip()

        await self._clusters.get(user, name, Right.MANAGE)
        doubt = await self._doubt(user, wanted)
        changed = await self._clusters.change(user, name, Right.MANAGE, lambda one, _: edit(one))
        return replace(changed, warning=" ".join(filter(None, (doubt, changed.warning))) or None)

    async def unshare(self, user: User, name: str, kind: _Kind, whom: str) -> Changed:
        """Take a share back. This works on an ended cluster too, whose logs are still there."""
        whom = _checked(kind, whom)

        def edit(draft: Cluster) -> Changed:
            old, draft.shares = _split(draft, kind, whom)
            if old is None:
                return Changed(draft, f"The cluster was not shared with the {kind} {whom}.")
            message = f"No longer shared with the {kind} {whom}."
            draft.note(time.time(), "unshared", message, by=user.name)
            if draft.ended_at is None:
                revoke_unshared(draft, user.name)
            return Changed(
                draft, _ON_TAKING if old.access == "use" and not draft.stop_reason else None
            )

        name = (await self._clusters.get(user, name, Right.MANAGE)).name
        changed = await self._registry.clusters.update(name, edit)
        if changed.cluster.ended_at is not None:
            return await self._registry.clusters.amend_ended(name, edit)
        return changed

    async def _doubt(self, user: User, share: Share) -> str | None:
        """Return a warning if the name may be a mistake. A newcomer's name is unknown too."""
        if share.covers(user) or await self._registry.knows(share.kind, share.name):
            return None
        name = shown(share.name)
        if re.search("[,;]", share.name):
            return f"{name} was taken as the name of one {share.kind}. Share with each in turn."
        who = "Nobody called" if share.kind == "user" else "No member of a group"
        return (
            f"{who} {name} has lately made a cluster or opened the console here. "
            "Check the spelling and the letter case."
        )

    @contextlib.asynccontextmanager
    async def while_permitted(
        self, user: User, cluster: Cluster, right: Right
    ) -> AsyncIterator[None]:
        """Wrap a request that is held open, and cut it short when the share is taken back."""
        if user.name == cluster.owner:
            yield
            return

        async def watch() -> None:
            seen = await self._registry.clusters.wait_for(
                cluster.name, lambda c: right not in c.rights(user)
            )
            if right not in seen.rights(user):
                cut.reschedule(0)

        try:
            async with asyncio.timeout(None) as cut:
                watching = asyncio.create_task(watch())
                try:
                    yield
                finally:
                    watching.cancel()
        except TimeoutError:
            if not cut.expired():
                raise
        # The request is refused even if the share's end is the change that it was waiting for.
        latest = self._registry.clusters.get_live(cluster.name) or cluster
        if cut.expired() or right not in latest.rights(user):
            raise Forbidden(f"{cluster.owner} has taken back your access to the cluster.")


def _about_secrets(cluster: Cluster, access: str) -> str:
    if not (names := sorted({str(one.use.secret) for one in cluster.secrets if one.use})):
        return ""
    if access == "use":
        return f"They can read the cluster's secrets: {listed(names)}."
    return f"The cluster has secrets ({listed(names)}), and its dashboard hides no values."


def _split(cluster: Cluster, kind: _Kind, name: str) -> tuple[Share | None, tuple[Share, ...]]:
    found = next((s for s in cluster.shares if (s.kind, s.name) == (kind, name)), None)
    return found, tuple(share for share in cluster.shares if share is not found)


def _checked(kind: _Kind, name: str) -> str:
    try:
        return User(name).name
    except InvalidUserName as error:
        raise Invalid(str(error).replace("user", kind)) from None
