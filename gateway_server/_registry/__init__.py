"""The SQL registry: the one authority on what is wanted and what was observed."""

from .audit import AuditEntry
from .database import Database, DatabaseUrl, rescued_copy
from .registry import Registry
from .roster import LONGEST_VACANCY, Profile
from .rows import RequestKey
from .sealing import Sealer
from .store import Kind, Record, Transaction
from .tokens import Token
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
