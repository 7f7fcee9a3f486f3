"""What a cluster or job costs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True, kw_only=True)
class Cost:
    """What a cluster or job costs, by the admin's prices.

    Attributes:
        amount: What it has cost so far.
        hourly: What an hour costs with the members that run now.
        currency: The currency of both.
    """

    amount: float
    hourly: float
    currency: str

    def __str__(self) -> str:
        so_far = money(self.amount, self.currency)
        return f"{so_far} so far, and {money(self.hourly)} an hour" if self.hourly else so_far


def cost_in(report: Mapping[str, Any]) -> Cost | None:
    raw = report.get("cost")
    return (
        Cost(amount=raw["amount"], hourly=raw["hourly"], currency=raw["currency"]) if raw else None
    )


def money(amount: float, currency: str = "") -> str:
    """A small amount gets more places, so that it does not look free."""
    return f"{amount:,.{4 if 0 < amount < 0.1 else 2}f} {currency}".strip()
