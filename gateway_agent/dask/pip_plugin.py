"""Makes Dask's `PipInstall` plug-in install for this cluster alone.

By itself it installs into the members' Python, which may be that of the gateway or of a whole site.
"""

from __future__ import annotations

import asyncio
import functools
import inspect
from typing import Any

from distributed.protocol.pickle import loads

from . import private_pip


def keep_pip_installs_private(scheduler: Any) -> None:
    register = scheduler.handlers["register_scheduler_plugin"]
    one_at_a_time = asyncio.Lock()

    async def register_privately(plugin: Any, **details: Any) -> Any:
        plugin = loads(plugin)
        installer: Any = getattr(plugin, "_install_fn", None)
        if getattr(installer, "INSTALLER", None) == "pip":
            requirements = [str(line) for line in installer.packages]
            options = [str(word) for word in installer.pip_options]
            # On the scheduler's loop, a long install would cut the agent off from the gateway.
            async with one_at_a_time:
                await asyncio.to_thread(private_pip.install, requirements, options)
            plugin._install_fn = _InstallOnWorkers(requirements, options)
        return await register(plugin=plugin, **details)

    scheduler.handlers["register_scheduler_plugin"] = register_privately


class _InstallOnWorkers:
    """Stands in for the plug-in's installer, and unpickles on a worker as a call of `install`.

    Workers do not have the agent's code, so the pickle carries the source of `private_pip`.
    """

    def __init__(self, requirements: list[str], options: list[str]) -> None:
        self._program = f"{inspect.getsource(private_pip)}\ninstall({requirements!r}, {options!r})"

    def __call__(self) -> None:
        """Do nothing: only the scheduler calls this, and it has its packages already."""

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial, (exec, self._program, {})
