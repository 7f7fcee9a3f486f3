"""The SQL registry: the one authority on what is wanted and what was observed."""

from .audit import AuditEntry
from .database import Database
from .registry import Registry
from .roster import LONGEST_VACANCY, Profile
from .rows import RequestKey
from .sealing import Sealer
from .sqlite_file import rescued_copy
from .store import Kind, Record, Transaction
from .tokens import Token
from .url import DatabaseUrl
from .usage import Ledger

__all__ = [
    "LONGEST_VACANCY",
    "AuditEntry",
    "Database",
    "DatabaseUrl",
    "Kind",
    "Ledger",
    "Profile",
    "Record",
    "Registry",
    "RequestKey",
    "Sealer",
    "Token",
    "Transaction",
    "rescued_copy",
]
