from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from ..._errors import GatewayRequestError
from ..base import Connection, Engine, Merger, Package

if TYPE_CHECKING:
    from pyspark.sql.connect.session import SparkSession

    from .sessions import SparkSessions


class SparkConnection(Connection):
    _sessions: SparkSessions | None = None

    def session(self) -> SparkSession:
        if job := self.access.job:
            raise GatewayRequestError(f"The cluster of the job {job!r} has no Connect.")
        from .sessions import SparkSessions  # It needs pyspark, which is optional.

        self._sessions = self._sessions or SparkSessions(self.access)
        return self._sessions.session()

    async def close(self, *, is_running: bool) -> None:
        if self._sessions:
            await self._sessions.close(is_running=is_running)


def _merged_settings(base: Mapping[str, Any], more: Mapping[str, Any]) -> dict[str, Any]:
    """Merge Spark settings. Lists of dependencies are added to, and the others are replaced."""
    from gateway_agent.spark.installation import LISTS  # That module is slow to import.

    settings = {**base, **more}
    for name in filter(LISTS.fullmatch, base.keys() & more.keys()):
        if not (isinstance(base[name], str) and isinstance(more[name], str)):
            raise GatewayRequestError(f"{name} takes text, with commas between its items.")
        items = map(str.strip, f"{base[name]},{more[name]}".split(","))
        settings[name] = ",".join(dict.fromkeys(filter(None, items)))
    return settings


class SparkEngine(Engine):
    name = "spark"
    connection_class = SparkConnection
    connect_with = "get_spark_session()"
    fields: ClassVar[Mapping[str, Merger]] = {"spark_conf": _merged_settings}
    packages: ClassVar[Mapping[str, Package]] = {"spark": Package("pyspark", 2)}

    @staticmethod
    def job_fields(settings: Mapping[str, Any], urls: Sequence[str] = ()) -> dict[str, Any]:
        """Return the field with a job's settings, which lists the files that Spark is to fetch."""
        files = {"spark.files": ",".join(urls)} if urls else {}
        return {"spark_conf": _merged_settings(settings, files)}
