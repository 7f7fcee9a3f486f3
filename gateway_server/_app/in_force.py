"""The config that is in force, with all that is made from it. A reload replaces both at once."""

import asyncio
import contextlib
import logging
from collections.abc import Callable

from .._api import Context, Lasting
from .._config import RIGHTS, Site, reloaded
from .._errors import StartupError, Unavailable
from .._reconciler import Leadership
from .._services import BudgetWatch, Loaded
from .context import api_context
from .plugins import Plugins
from .ports import backend_addresses
from .removed_backend import BackendsWithStandIns
from .state import StateDirectory

log = logging.getLogger(__name__)

_LONGEST_RELOAD = 45


class InForce:
    def __init__(
        self,
        site: Site,
        lasting: Lasting,
        backends: BackendsWithStandIns,
        leadership: Leadership,
        plugins: Plugins,
        state: StateDirectory,
        port: int,
    ) -> None:
        self.site, self.context = site, api_context(site, lasting)
        self.password = _provide_password(site, state)
        """The one that this account's clients should use, if there is a shared one."""
        self.on_change: Callable[[], None] = lambda: None
        self._lasting, self._backends, self._leadership = lasting, backends, leadership
        self._plugins, self._state, self._port = plugins, state, port
        self._recorded: Context | None = None
        self._recording = asyncio.Lock()

    async def record(self) -> None:
        """Store the prices and drains of a new config, and check its budgets."""
        async with self._recording:
            if (context := self.context) is not self._recorded:
                await context.costs.record_prices()
                await context.backends.apply_configured_drains()
                self._recorded = context
                await self._budget_watch().check()

    async def check_budgets(self) -> None:
        async with self._recording:
            await self._budget_watch().check()

    async def reload(self) -> Loaded:
        """Raise `StartupError` if anything is wrong, before anything has changed."""
        replicas = self._lasting.registry.replicas
        try:
            async with asyncio.timeout(_LONGEST_RELOAD) as deadline:
                read = await asyncio.to_thread(self._read_again)
                new = reloaded(self.site, read)
                async with self._plugins.adding(new.site):
                    urls, places = backend_addresses(new.site, self._port)
                    replicas.check_places(places)
                    password = _provide_password(new.site, self._state)
        except StartupError:
            raise
        except Exception as error:  # The admin's own classes have run, and may raise anything.
            log.exception("Could not reload the config")
            why = f"It took more than {_LONGEST_RELOAD} seconds" if deadline.expired() else error
            raise StartupError(f"{type(error).__name__}: {why}") from None
        replicas.amend(urls=urls, places=places)
        self._put_in_force(new.site, read, password)
        with contextlib.suppress(Unavailable):  # It is tried again until the database is back.
            await self.record()
        return Loaded(new.site.digests, new.changed, new.needs_restart)

    def _read_again(self) -> Site:
        if self.site.read_again is None:
            raise StartupError("This gateway was not started from a config that it can read again.")
        try:
            return self.site.read_again()
        except SystemExit as error:
            raise StartupError(f"The config file exits: {error}") from None

    def _put_in_force(self, site: Site, read: Site, password: str | None) -> None:
        """This never yields, so no request sees one half of the change."""
        for name, authenticator in site.authenticators.items():
            for setting in RIGHTS:
                setattr(authenticator, setting, getattr(read.authenticators[name], setting))
        kept = site.authenticators.values()
        self._plugins.retire(one for one in self.site.authenticators.values() if one not in kept)
        site.engines.add_missing(read.engines)
        self._backends.renew(site.backends)
        self.site, self.context, self.password = site, api_context(site, self._lasting), password
        self._leadership.change_rules(site.job_limits)
        self.on_change()
        for warning in site.warnings:
            log.warning("%s", warning)

    def _budget_watch(self) -> BudgetWatch:
        return BudgetWatch(self.context.registry, self.context.costs, self.context.jobs)


def _provide_password(site: Site, state: StateDirectory) -> str | None:
    if (simple := site.shared_password) is None:
        return None
    if site.needs_generated_password:
        simple.password = state.password()
        simple.admin_password = simple.admin_password or simple.password
        log.info(
            "Your own clients log in by themselves. The password is in %s", state.password_file
        )
    return simple.password
