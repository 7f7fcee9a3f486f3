"""Builds the configured backends."""

import re
from collections.abc import Mapping
from dataclasses import fields
from itertools import chain
from typing import Any

from .._errors import Invalid, StartupError
from .._model import ConfiguredBackend, Policy, QuotaRules
from .._services import cluster_spec
from .._text import shown, suggestion
from ..backends import Backend
from ..options import Options
from . import plugins
from .pools import warm_pools
from .sections import DaskGateway


def backend_entries(gateway: DaskGateway) -> dict[str, tuple[type[Backend], dict[str, Any]]]:
    """Each backend's class and own settings, by name."""
    if not gateway.backends:
        cls = plugins.find_class(Backend, gateway.backend_class)
        return {cls.kind: (cls, {})}
    if "backend_class" in gateway.config["DaskGateway"]:
        raise StartupError("Set c.DaskGateway.backends or backend_class, not both.")
    entries = {}
    for name, entry in gateway.backends.items():
        if not re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,30}[a-z0-9])?", name):
            raise StartupError(
                "A backend's name has up to 32 lower-case letters, digits and inner hyphens, "
                f"unlike {shown(name)}."
            )
        own = dict(entry) if isinstance(entry, Mapping) else {"backend_class": entry}
        if "backend_class" not in own:
            raise StartupError(f"c.DaskGateway.backends[{name!r}] needs a 'backend_class'.")
        entries[name] = plugins.find_class(Backend, own.pop("backend_class")), own
    return entries


def build_backend(
    name: str, cls: type[Backend], own: Mapping[str, Any], gateway: DaskGateway, quotas: QuotaRules
) -> ConfiguredBackend:
    backend_names = cls.class_trait_names(config=True)
    for_backend = {key: value for key, value in own.items() if key in backend_names}
    # A backend of the first release may have a cluster setting called `network`, which keeps it.
    is_inherited = cls.class_traits().get("network") is Backend.network
    network = for_backend.pop("network", None) if is_inherited else None
    backend = cls(config=gateway.config, **for_backend)
    if network is not None and "network" not in backend.cluster_config_class.class_traits():
        for_backend["network"] = backend.network = network
    timings = {f.name: getattr(backend, f.name) for f in fields(Policy) if f.name in backend_names}
    cluster_settings = {key: value for key, value in own.items() if key not in for_backend}
    policy = Policy(
        **timings,
        lease_timeout=gateway.lease_timeout,
        quotas=quotas,
        starts_workers_from=backend.starts_workers_from if backend.parallel_start else None,
    )
    return ConfiguredBackend(
        name, backend, policy, cluster_settings, pools=warm_pools(name, backend)
    )


def check_backend(
    configured: ConfiguredBackend, worker_limit: int, *, is_one_of_several: bool
) -> None:
    """Find at start the mistakes that would otherwise wait for a user's first cluster."""
    backend, known = configured.backend, configured.cluster_setting_names
    for_engines = [configured.for_engine(engine) for engine in backend.engines]
    for key in chain(configured.cluster_settings, *(one.cluster_settings for one in for_engines)):
        if key not in known:
            near = suggestion(str(key), known + backend.trait_names(config=True))
            raise StartupError(f"The backend {configured.name!r} has no setting {key!r}.{near}")
    for one in for_engines:
        one.cluster_config()
    config, offer = configured.cluster_config(), backend.cluster_options
    if offer is None:
        try:
            cluster_spec(config, worker_limit)
        except Invalid as error:
            raise StartupError(
                f"With the settings of the backend {configured.name!r}: {error}"
            ) from None
    if not isinstance(offer, Options):
        return
    if is_one_of_several and any(field.field == "backend" for field in offer.fields):
        raise StartupError("With several backends, the option name 'backend' is taken.")
    if mistake := configured.mistake_in(offer):
        raise StartupError(mistake)
