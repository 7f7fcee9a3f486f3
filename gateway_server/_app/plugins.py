"""Sets up backends and authenticators, at the start and at reloads, and cleans up after them."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Iterable, Sized

from aiohttp import web

from .._config import Site
from .._errors import StartupError
from .._model import ConfiguredBackend
from .._tasks import Tasks
from ..auth import Authenticator
from ..backends import Backend, BackendContext, BackendError

_TIME_FOR_LAST_LOGINS = 60


class Plugins:
    def __init__(self, context_for: Callable[[str], BackendContext]) -> None:
        """`context_for` takes the name of a backend."""
        self._context_for, self._tasks = context_for, Tasks()
        self._ready: list[Backend | Authenticator] = []

    async def set_up_backend(self, configured: ConfiguredBackend) -> None:
        try:
            await configured.backend.setup(self._context_for(configured.name))
        except BackendError as error:
            raise StartupError(f"The backend {configured.name!r} cannot start. {error}") from None
        self._ready.append(configured.backend)

    async def set_up_authenticator(
        self, authenticator: Authenticator, app: web.Application
    ) -> None:
        await authenticator.setup(app)
        self._ready.append(authenticator)

    @contextlib.asynccontextmanager
    async def adding(self, site: Site) -> AsyncIterator[None]:
        """Set up those of the site that are new. If that or the block fails, clean them up."""
        before = list(self._ready)
        try:
            for configured in site.backends.values():
                if configured.backend not in before:
                    await self.set_up_backend(configured)
            for authenticator in site.authenticators.values():
                if authenticator not in before:
                    await self._add_to_running(authenticator)
            yield
        except BaseException:  # A timeout arrives as a cancellation.
            await self._clean_up([one for one in self._ready if one not in before])
            raise

    def retire(self, authenticators: Iterable[Authenticator]) -> None:
        async def later(retired: list[Authenticator]) -> None:
            await asyncio.sleep(_TIME_FOR_LAST_LOGINS)
            await self._clean_up(retired)

        self._tasks.spawn("clean up after replaced logins", later(list(authenticators)))

    async def close(self) -> None:
        await self._tasks.close()
        await self._clean_up(list(self._ready))

    async def _add_to_running(self, authenticator: Authenticator) -> None:
        """The real application is frozen by now, so this one only shows what `setup` would add."""
        app = web.Application()
        before = _contents(app)
        await self.set_up_authenticator(authenticator, app)
        if _contents(app) != before:
            raise StartupError(
                f"{type(authenticator).__name__} adds to the web application as it is set up, "
                "so this change of it needs a restart."
            )

    async def _clean_up(self, plugins: Iterable[Backend | Authenticator]) -> None:
        async with contextlib.AsyncExitStack() as stack:
            for plugin in plugins:
                self._ready.remove(plugin)
                stack.push_async_callback(plugin.cleanup)


def _contents(app: web.Application) -> list[int]:
    hooks = app.on_startup, app.on_response_prepare, app.on_shutdown, app.on_cleanup
    parts: list[Sized] = [app, app.router.routes(), app.middlewares, app.cleanup_ctx, *hooks]
    return list(map(len, parts))
