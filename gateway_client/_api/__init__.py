"""The routes of `/api/v2` as coroutines. They run on the background loop."""

from .api import Api
from .client import ApiClient

__all__ = ["Api", "ApiClient"]
