"""An engine decides what each member runs."""

from collections.abc import Sequence
from typing import Protocol

from .._model import ApiAddress, Cluster, ClusterSpec
from ..backends import Shape, WarmUp
from .dask import DaskEngine
from .members import driver_shape, member_environment
from .spark import SparkEngine, application_settings

__all__ = ["ENGINES", "application_settings", "driver_shape", "member_environment"]


class Engine(Protocol):
    warm_ups: Sequence[WarmUp]
    extra_start_time: float
    """The seconds that its members get on top of a backend's start timeouts."""

    def check(self, spec: ClusterSpec, is_for_job: bool) -> None:
        """Raise `Invalid` if such a cluster could not work."""

    def shape(self, cluster: Cluster, group: str | None, api: ApiAddress) -> Shape:
        """What the workers of `group` run or, for None, the scheduler."""


ENGINES: dict[str, Engine] = {"dask": DaskEngine(), "spark": SparkEngine()}
