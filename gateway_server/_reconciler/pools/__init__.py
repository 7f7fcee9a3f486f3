"""Keeps each backend's warm pools filled, and starts members from them."""

from .pools import Pools
from .profiles import Admit

__all__ = ["Admit", "Pools"]
