"""What the gateway tells its operators: log lines and metrics."""

from .events import record_event
from .json_log import JsonFormatter
from .metrics import (
    API_SECONDS,
    LOGIN_FAILURES,
    POOL_STARTS,
    RECONCILE_LAG,
    exposition,
    proxy_bytes,
)

__all__ = [
    "API_SECONDS",
    "LOGIN_FAILURES",
    "POOL_STARTS",
    "RECONCILE_LAG",
    "JsonFormatter",
    "exposition",
    "proxy_bytes",
    "record_event",
]
