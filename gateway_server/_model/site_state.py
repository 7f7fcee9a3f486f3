"""What is stored for the whole site, beside the records. Every transaction sees its latest."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from .budgets import BudgetAlert
from .prices import PriceHistory
from .quotas import Drain, Hold


@dataclass(frozen=True, slots=True)
class SiteState:
    drains: Mapping[str, Drain] = field(default_factory=dict)
    """By backend."""
    holds: Mapping[str, Hold] = field(default_factory=dict)
    """By the key of their quota."""
    prices: PriceHistory = field(default_factory=dict)
    alerts: Mapping[str, BudgetAlert] = field(default_factory=dict)
    """By the key of their budget."""
