from dataclasses import dataclass, field
from pathlib import Path

import sqlalchemy as sa

from .base import Database
from .postgresql import Postgresql
from .sqlite import Sqlite


@dataclass(frozen=True, slots=True)
class DatabaseUrl:
    """An SQLite file, a PostgreSQL server or, with neither, SQLite in memory."""

    path: Path | None = None
    server: sa.URL | None = field(default=None, repr=False)

    @classmethod
    def parse(cls, text: str) -> "DatabaseUrl":
        try:
            url = sa.make_url(text.strip())
        except (sa.exc.ArgumentError, ValueError):
            raise ValueError("takes a URL such as sqlite:////var/lib/gateway.db") from None
        kind = url.get_backend_name().lower()
        if kind in ("postgresql", "postgres"):
            return cls(server=url.set(drivername="postgresql"))
        if kind != "sqlite":
            raise ValueError(f"must be an SQLite or PostgreSQL URL; {kind} is not supported")
        if not url.database or url.database == ":memory:":
            return cls()
        return cls(Path(url.database).expanduser().resolve())

    @property
    def is_in_memory(self) -> bool:
        return not (self.path or self.server)

    def __str__(self) -> str:
        """Leave out the password, and the query, which may hold one too."""
        return str(self.server.set(query={}) if self.server else self.path or ":memory:")

    def database(self) -> Database:
        return Postgresql(self.server) if self.server else Sqlite(self.path)
