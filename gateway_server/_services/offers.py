"""The options that a backend offers to a user, and the config that a user's choice leads to."""

import contextlib
import copy
import functools
import logging
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from traitlets import TraitError

from .. import options
from .._errors import Invalid
from .._model import ConfiguredBackend
from .._text import misspelt, shown
from .._units import format_size, parse_size
from ..backends import ClusterConfig
from ..models import User
from ..options import Options
from .options_handler import Call, HandlerRunner, MistakeInOptions, explained

log = logging.getLogger(__name__)


class Offers:
    def __init__(self) -> None:
        self._runner = HandlerRunner()

    async def options(self, configured: ConfiguredBackend, user: User) -> Options:
        if not callable(configured.latest.cluster_options):
            return _fixed_options(configured)
        async with self._runner.turn(configured.latest, user) as call:
            return await _options(configured, user._copy(), call)

    async def values_and_config(
        self,
        configured: ConfiguredBackend,
        user: User,
        complete: Callable[[Options], dict[str, Any]],
    ) -> tuple[dict[str, Any], ClusterConfig]:
        """Return the values that `complete` picks from the offer, and the config they lead to."""
        source = configured.latest.cluster_options
        user = user._copy()
        if not (callable(source) or (source and source.handler)):
            with explained():
                values = complete(offer := _fixed_options(configured))
                return values, _cluster_config(
                    configured, offer, offer.get_configuration(values, user)
                )
        async with self._runner.turn(configured.latest, user) as call:
            values = complete(offer := await _options(configured, user, call))
            settings = await call(offer.get_configuration, values, user)
            return values, _cluster_config(configured, offer, settings)


async def _options(configured: ConfiguredBackend, user: User, call: Call) -> Options:
    if not callable(source := configured.latest.cluster_options):
        return _fixed_options(configured)
    if not isinstance(offer := await call(source, user), Options):
        raise Invalid(f"The site's cluster_options returned {type(offer).__name__}, not Options.")
    return offer


def _fixed_options(configured: ConfiguredBackend) -> Options:
    if isinstance(offer := configured.latest.cluster_options, Options):
        return offer
    return _builtin_options(configured) if configured.latest.builtin_options else Options()


def _cluster_config(
    configured: ConfiguredBackend, offer: Options, settings: object
) -> ClusterConfig:
    if mistake := configured.mistake_in(offer):
        raise Invalid(f"{mistake} An admin must correct this.")
    if not isinstance(settings, Mapping):
        kind = type(settings).__name__
        raise Invalid(f"The site's options handler must return a mapping, not {kind}.")
    known = configured.cluster_setting_names
    for name in settings.keys() - known:
        if meant := misspelt(str(name), known):
            message = (
                f"The site's options set {shown(name)}, which is not a cluster setting. "
                f"Did you mean {meant!r}? An admin must correct this."
            )
            log.error("%s", message)
            raise MistakeInOptions(message)
        _note_ignored(shown(name))
    try:
        return configured.cluster_config(
            _detached({n: settings[n] for n in settings if n in known})
        )
    except TraitError as error:
        raise Invalid(str(error)) from None


@functools.lru_cache(1000)
def _note_ignored(name: str) -> None:
    """The cache keeps this to one line for each name."""
    log.warning("The site's options set %s, which is no cluster setting and is ignored.", name)


def _detached(value: Any) -> Any:
    """Copy the containers in a handler's result, since it may fill them anew for the next user.

    Other objects stay as they are, since a backend's setting may hold one that cannot be copied.
    """
    if isinstance(value, dict):
        return {key: _detached(item) for key, item in value.items()}
    if type(value) in (list, tuple, set):
        return type(value)(map(_detached, value))
    return value


def _builtin_options(configured: ConfiguredBackend) -> Options:
    site = configured.cluster_config()

    def settings(chosen: Any) -> dict[str, Any]:
        amounts = {name: _number(value) for name, value in chosen.worker_resources.items()}
        environment = {**site.environment, **chosen.environment}
        return {**chosen, "environment": environment, "worker_resources": amounts}

    return Options(
        options.Float("worker_cores", site.worker_cores, min=0.001, label="Cores of each worker"),
        options.Size("worker_memory", _exactly(site.worker_memory), label="Memory of each worker"),
        options.Integer(
            "worker_threads",
            site.worker_threads or 0,
            min=0,
            label="Threads of each (0: its cores)",
        ),
        options.Integer("worker_gpus", site.worker_gpus, min=0, label="GPUs of each worker"),
        options.Mapping("worker_resources", site.worker_resources, label="Dask resources of each"),
        options.Mapping("environment", label="Environment variables"),
        handler=settings,
    )


def _number(value: Any) -> float:
    """Parse the amount of a resource, which a command line or a form gives as text."""
    with contextlib.suppress(TypeError, ValueError):
        if not isinstance(value, bool) and math.isfinite(float(value)):
            return float(value)
    raise ValueError(f"worker_resources takes numbers, not {shown(value)}.")


def _exactly(size: int) -> str:
    """Format a size in the most readable unit that loses nothing."""
    readable = format_size(size), f"{size / 1e9:g} GB", f"{size / 1024**2:g} MiB"
    return next((text for text in readable if parse_size(text) == size), str(size))


def merged(offers: Iterable[Options]) -> dict[str, dict[str, Any]]:
    """Describe several backends' fields as one form.

    A field that they share gets bounds and choices that cover all, and the first one's default.
    """
    fields: dict[str, dict[str, Any]] = {}
    for offer in offers:
        for described in copy.deepcopy(offer.get_specification()):
            _widen(fields.setdefault(described["field"], described)["spec"], described["spec"])
    return fields


def _widen(spec: dict[str, Any], other: dict[str, Any]) -> None:
    """Change a field's `spec` so that it also takes what `other` takes."""
    if spec["type"] != other["type"]:
        return
    if "options" in spec:
        spec["options"] = list(dict.fromkeys(spec["options"] + other["options"]))
    for key, outermost in (("min", min), ("max", max)):
        if key in spec:
            bounds = spec[key], other[key]
            spec[key] = None if None in bounds else outermost(bounds)
