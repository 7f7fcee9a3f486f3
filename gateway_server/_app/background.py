"""The work that goes on beside requests."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator

from .._errors import Unavailable
from .._reconciler import Leadership
from .._services import NotificationSender, Ticker
from .._tasks import Tasks
from .file_watch import FileWatch
from .in_force import InForce
from .state import StateDirectory

_CHECK_STATE_EVERY = 2
_CHECK_TOKENS_EVERY = 1
_CHECK_LINE_EVERY = 5
_CHECK_CONFIG_EVERY = 1
_SHORTEST_BUDGET_PERIOD = 1
_SAVE_USE_EVERY = 2


@contextlib.asynccontextmanager
async def background_work(
    config: InForce, state: StateDirectory, leadership: Leadership, url: str
) -> AsyncIterator[None]:
    site, context = config.site, config.context
    registry, files = context.registry, FileWatch(site.gateway.reload_on_change, site.read_at)

    async def forget() -> None:
        now = time.time()
        await registry.clusters.forget_ended(before=now - site.gateway.db_cluster_max_age)
        await registry.clusters.trim_ended(site.gateway.max_cluster_history)
        await registry.jobs.forget_ended(before=now - site.gateway.job_max_age)
        await registry.notifications.forget_ended(before=now - site.gateway.job_max_age)
        await registry.spares.forget_ended()
        await registry.builds.forget_unused(now - site.software.max_age, site.software.max_kept)
        await registry.tokens.forget(expired_before=now - site.gateway.db_cluster_max_age)
        await registry.audit.forget(before=now - site.gateway.audit_max_age)

    async def follow_config() -> None:
        if files.has_changed():
            await context.reloads.reload("since its files had changed")
        await context.reloads.follow()
        await config.record()

    checked_at = time.monotonic()

    async def check_budgets() -> None:
        nonlocal checked_at
        if time.monotonic() >= checked_at + config.site.costs.check_period:
            checked_at = time.monotonic()
            await config.check_budgets()

    tasks = Tasks()
    tasks.guard("lead when it is this replica's turn", leadership.run)
    ticker = Ticker(registry, context.jobs, lambda: config.context.schedules.runs)
    tasks.guard("run schedules", ticker.run)
    sender = NotificationSender(registry, site.notifications, site.proxy.public_url or url)
    tasks.guard("send notifications", sender.run)
    tasks.repeat("keep the state directory", _CHECK_STATE_EVERY, state.restore)
    tasks.repeat("look for revoked tokens", _CHECK_TOKENS_EVERY, context.open_requests.end_revoked)
    tasks.repeat("read recent usage", _CHECK_LINE_EVERY, lambda: config.context.waiters.refresh())
    tasks.repeat("follow the config", _CHECK_CONFIG_EVERY, follow_config)
    tasks.repeat("check budgets", _SHORTEST_BUDGET_PERIOD, check_budgets)
    tasks.repeat("save histories of use", _SAVE_USE_EVERY, context.true_use.save)
    tasks.repeat("delete old records", site.gateway.db_cleanup_period, forget)
    try:
        yield
    finally:
        await tasks.close()
        with contextlib.suppress(Unavailable, TimeoutError):
            async with asyncio.timeout(_SAVE_USE_EVERY):
                await context.true_use.save()
