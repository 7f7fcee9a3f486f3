"""The SQL registry: the one authority on what is wanted and what was observed."""

from .audit import AuditEntry, AuditFilter, StoredEntry
from .blobs import Blob, Content, Stored, Upload
from .database import Database, DatabaseUrl, Work, rescued_copy
from .failures import FailureCount
from .inspection import inspect_database
from .job_data import FILES, uploaded_file
from .job_outputs import MOST_OUTPUTS, Output
from .kinds.clusters import RequestKey
from .kinds.schedules import Template
from .map_items import EndedItem
from .registry import Registry
from .replicas import LONGEST_VACANCY, ConfigState, Profile
from .sealing import Sealer
from .storage import SMALLEST_BLOB
from .store import Kind, Record, Transaction
from .tokens import Token
from .usage import DAY, Ledger
from .use_histories import StoredHistory
from .user_secrets import StoredSecret

__all__ = [
    "DAY",
    "FILES",
    "LONGEST_VACANCY",
    "MOST_OUTPUTS",
    "SMALLEST_BLOB",
    "AuditEntry",
    "AuditFilter",
    "Blob",
    "ConfigState",
    "Content",
    "Database",
    "DatabaseUrl",
    "EndedItem",
    "FailureCount",
    "Kind",
    "Ledger",
    "Output",
    "Profile",
    "Record",
    "Registry",
    "RequestKey",
    "Sealer",
    "Stored",
    "StoredEntry",
    "StoredHistory",
    "StoredSecret",
    "Template",
    "Token",
    "Transaction",
    "Upload",
    "Work",
    "inspect_database",
    "rescued_copy",
    "uploaded_file",
]
