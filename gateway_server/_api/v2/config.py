"""Reloading the config."""

from datetime import datetime

from ...models import User
from ..context import Context
from ..models.common import Reply, moment
from ..routing import Routes

routes = Routes("/api/v2")


class ReplicaReport(Reply):
    name: str
    host: str
    loaded_at: datetime | None
    """Null for a replica of the first release, which cannot reload."""
    changed: list[str]
    """The settings that its latest reload has changed."""
    needs_restart: list[str]
    """What its file has, and only a restart would put in force."""
    problem: str | None
    """Why its latest reload was refused, if it was."""


class ConfigReport(Reply):
    replicas: list[ReplicaReport]
    differences: list[str]
    """The settings in force that are not the same on all replicas."""


@routes.add("GET", "/config")
async def get_config(context: Context, user: User) -> ConfigReport:
    """For admins: how each replica's latest reading of its config went. No value is shown."""
    replicas = [
        ReplicaReport(
            name=one.name,
            host=one.host,
            loaded_at=moment(one.state.loaded_at) if one.state else None,
            changed=one.state.changed if one.state else [],
            needs_restart=one.state.needs_restart if one.state else [],
            problem=one.problem,
        )
        for one in context.reloads.configs(user)
    ]
    return ConfigReport(replicas=replicas, differences=context.reloads.differences())


@routes.add("POST", "/config/reload")
async def reload_config(context: Context, user: User) -> ConfigReport:
    """For admins: have every replica read its config again. A bad one changes nothing."""
    await context.reloads.reload_all(user)
    return await get_config(context, user)
