"""SQL transactions on SQLite or PostgreSQL, and what their failures mean."""

from .base import Database, Result, Work, reading_rows_of
from .sqlite_file import rescued_copy
from .url import DatabaseUrl

__all__ = ["Database", "DatabaseUrl", "Result", "Work", "reading_rows_of", "rescued_copy"]
