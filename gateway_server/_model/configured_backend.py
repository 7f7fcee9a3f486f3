"""A named backend together with the admin's choices for it."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from .._text import misspelt
from ..backends import Backend, ClusterConfig, State
from ..models import User
from ..options import Options, Select
from .quotas import QuotaRules
from .spares import WarmPool

ENGINE_CLASS = "engine_class"
"""The one key of an entry in a backend's `engines` that is no cluster setting."""


@dataclass(frozen=True, slots=True)
class Policy:
    """The timings, in seconds, and limits by which the planner decides."""

    cluster_start_timeout: float
    worker_start_timeout: float
    worker_retire_timeout: float
    worker_start_failure_limit: int
    cluster_heartbeat_timeout: float
    backoff_base_delay: float
    backoff_max_delay: float
    lease_timeout: float
    quotas: QuotaRules = field(default_factory=QuotaRules)
    overflow_timeout: float = 60
    time_for_software: float = 0
    """What members get on top of their start timeout, even if their cluster has no packages."""
    starts_workers_from: State | None = None
    """As in `Backend`, unless the admin has turned early starts off."""

    def backoff(self, failures: int) -> float:
        return min(self.backoff_base_delay * 2.0 ** min(failures - 1, 60), self.backoff_max_delay)


@dataclass(frozen=True, slots=True)
class ApiAddress:
    """How agents reach the gateway."""

    urls: list[str]
    """Any will do. There are several if replicas have no address in common."""
    ca: str
    """It signed the identity that the gateway shows to agents over HTTPS."""
    proxy: str | None = None


@dataclass(frozen=True, slots=True)
class ConfiguredBackend:
    name: str
    backend: Backend
    policy: Policy
    cluster_settings: Mapping[str, Any]
    """`ClusterConfig` settings that hold for this backend alone."""
    reread: Backend | None = None
    """The instance that the latest reload has made. It is never set up, and only holds settings."""
    pools: Sequence[WarmPool] = ()

    @property
    def latest(self) -> Backend:
        """Ask this for the settings that a reload can change."""
        return self.reread or self.backend

    @property
    def network(self) -> str:
        return self.backend.network or self.name

    def is_open_to(self, user: User) -> bool:
        allowed = self.latest.allowed_groups
        return not allowed or not user.groups.isdisjoint(allowed)

    def for_engine(self, engine: str) -> "ConfiguredBackend":
        """With the settings that hold for this engine alone."""
        settings = {**self.cluster_settings, **self.latest.engines[engine]}
        settings.pop(ENGINE_CLASS, None)
        return replace(self, cluster_settings=settings)

    def cluster_config(self, chosen: Mapping[str, Any] | None = None) -> ClusterConfig:
        """The settings of one cluster; `TraitError` if a value is bad."""
        # A copy, since the next user's handler may write to `c` before a lazy default reads it.
        site = copy.deepcopy(self.latest.config)
        config: ClusterConfig = self.latest.cluster_config_class(config=site)
        for name, value in {**self.cluster_settings, **(chosen or {})}.items():
            setattr(config, name, value)
        return config

    def mistake_in(self, offer: Options) -> str | None:
        """With no handler, each field goes straight into a setting. Say which one cannot."""
        known = self.latest.cluster_config_class.class_traits(config=True)
        for option in () if offer.handler else offer.fields:
            preamble = f"The option {option.field!r} has no handler, and {option.target!r}"
            if option.target not in known:
                if meant := misspelt(option.target, known):
                    return f"{preamble} is not a cluster setting. Did you mean {meant!r}?"
                continue
            # A select offers only values that the admin wrote.
            if known[option.target].metadata.get("admin_only") and not isinstance(option, Select):
                return f"{preamble} is not for users to set."
        return None

    @property
    def cluster_setting_names(self) -> list[str]:
        return self.latest.cluster_config_class.class_trait_names(config=True)
