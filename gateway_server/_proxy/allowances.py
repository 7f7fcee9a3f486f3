"""Shares out the process's file descriptors, and the memory that bodies take, among users."""

import contextlib
import resource
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from .._errors import Throttled
from .._units import format_size

_MOST_FOR_ONE_USERS_AGENTS = 16_384
_MOST_UNCLAIMED = 4096
_RETRY_AFTER = 5
_TURNS_A_SECOND = 100

Drop = Callable[[], None]
"""A function that closes a connection at once, and gives back what it was charged."""


class OverLimit(Throttled):
    code = "over_limit"


@dataclass(slots=True)
class _Account:
    descriptors: int = 0
    buffered: int = 0
    next_turn: float = 0
    idle: dict[Drop, None] = field(default_factory=dict)
    """The connections that may be dropped to make room, oldest first."""


class Pool:
    """The descriptors for one purpose. A user gets at most two thirds of what others leave."""

    def __init__(self, purpose: str, size: int, most_each: int, most_buffered: int) -> None:
        self._purpose, self._size = purpose, size
        self._most_each, self._most_buffered = most_each, most_buffered
        self._accounts: dict[str, _Account] = {}
        self._idle: dict[Drop, None] = {}
        self._used = 0

    @property
    def unused(self) -> int:
        return self._size - self._used

    def allowance(self, user: str) -> int:
        own = self._accounts[user].descriptors if user in self._accounts else 0
        return min(self._most_each, (self.unused + own) * 2 // 3)

    def is_within_allowance(self, user: str) -> bool:
        """The user must hold a descriptor."""
        return self._accounts[user].descriptors <= self.allowance(user)

    def take(self, user: str, descriptors: int) -> None:
        """Charge descriptors to the user, or raise `OverLimit`.

        Idle connections are closed to make room, the user's own first.
        """
        account = self._accounts.get(user) or _Account()
        while (wanted := account.descriptors + descriptors) > (allowance := self.allowance(user)):
            # A user who already has many must not be able to close other users' connections by
            # asking for more.
            is_modest = wanted <= min(self._most_each, self._size // 6)
            if idle := account.idle or (is_modest and self._idle):
                next(iter(idle))()
                continue
            cause = (
                "c.Proxy.max_connections_per_user"
                if allowance == self._most_each < _MOST_FOR_ONE_USERS_AGENTS
                else "the gateway's limit on open files"
            )
            raise OverLimit(
                f"{user} has {account.descriptors:,} connections open for {self._purpose}, "
                f"and may have {allowance:,}. Close some, or ask an admin to raise {cause}.",
                _RETRY_AFTER,
            )
        self._change(user, descriptors, 0)

    def require_margin(self, user: str, purpose: str) -> None:
        """Raise `OverLimit` if the user has taken three quarters of their allowance."""
        account = self._accounts.get(user) or _Account()
        if account.descriptors - len(account.idle) >= (most := self.allowance(user) * 3 // 4):
            raise OverLimit(
                f"The clusters of {user} may have {most:,} connections open for {purpose}. "
                "Use fewer workers in other networks, or ask an admin to raise the gateway's limit "
                "on open files.",
                _RETRY_AFTER,
            )

    def take_memory(self, user: str, size: int, *, is_under_way: bool) -> None:
        """Charge a body's bytes to the user, or raise `OverLimit`.

        A user's only body may have any size, since other limits bound that. A stream that is under
        way has twice the room, so that new transfers cannot break it off.
        """
        most = self._most_buffered * (2 if is_under_way else 1)
        buffered = self._accounts[user].buffered if user in self._accounts else 0
        if buffered and buffered + size > most:
            raise OverLimit(
                f"{user} has {format_size(buffered)} of uploads, downloads and logs under way, "
                f"and may have {format_size(self._most_buffered)}. Let some finish, "
                "or ask an admin to raise c.Proxy.max_transfer_size_per_user.",
                _RETRY_AFTER,
            )
        self._change(user, 0, size)

    def give_back(self, user: str, descriptors: int = 0, size: int = 0) -> None:
        self._change(user, -descriptors, -size)

    @contextlib.contextmanager
    def provisionally(
        self, user: str, descriptors: int, close: Callable[[], None]
    ) -> Iterator[Callable[[], None]]:
        """Charge descriptors that count as idle, until the yielded function is called."""
        is_held = True

        def drop() -> None:
            nonlocal is_held
            if is_held:
                is_held = False
                self.note_busy(user, drop)
                self.give_back(user, descriptors)
                close()

        self.take(user, descriptors)
        self.note_idle(user, drop)
        try:
            yield lambda: self.note_busy(user, drop)
        finally:
            drop()

    def next_turn(self, user: str) -> float:
        """Book the user's next turn, and return the seconds to wait for it.

        The user must hold a descriptor.
        """
        account, now = self._accounts[user], time.monotonic()
        # Up to a second of turns that were not used may be taken at once.
        account.next_turn = max(account.next_turn, now - 1) + 1 / _TURNS_A_SECOND
        return max(account.next_turn - now, 0)

    def note_idle(self, user: str, drop: Drop) -> None:
        """Let the connection be dropped to make room. The user must hold a descriptor."""
        self._idle[drop] = self._accounts[user].idle[drop] = None

    def note_busy(self, user: str, drop: Drop) -> None:
        if drop in self._idle:
            del self._idle[drop], self._accounts[user].idle[drop]

    def _change(self, user: str, descriptors: int, size: int) -> None:
        account = self._accounts.setdefault(user, _Account())
        account.descriptors += descriptors
        account.buffered += size
        self._used += descriptors
        if not (account.descriptors or account.buffered):
            del self._accounts[user]


class Allowances:
    """Divides the descriptors into a pool for each purpose, so that none crowds out another.

    The eighth that is left over is for the database, the backends and files.
    """

    def __init__(self, most_each: int, most_buffered: int) -> None:
        self.open_files = files = open_files_limit()
        self.users = Pool(
            "waits, logs, transfers and schedulers", files * 3 // 8, most_each, most_buffered
        )
        # Whoever knows a cluster's name or link can open these, so they must not cost its owner
        # the use of the API.
        self.visitors = Pool("dashboards and tunnels", files // 8, most_each, most_buffered)
        self.agents = Pool(
            "agents and drivers", files // 4, _MOST_FOR_ONE_USERS_AGENTS, most_buffered
        )
        self._unclaimed: dict[Drop, None] = {}

    @property
    def room_for_anonymous(self) -> int:
        """How many connections may be unfinished, and how many more may be unclaimed.

        Both kinds borrow from the pools, or else a low limit on open files would drop part of a
        burst.
        """
        unused = self.users.unused + self.visitors.unused + self.agents.unused
        return self.open_files // 16 + unused // 3

    def add_unclaimed(self, drop: Drop) -> None:
        """Record a connection that counts against no user, dropping the oldest if need be."""
        while len(self._unclaimed) >= min(self.room_for_anonymous, _MOST_UNCLAIMED):
            next(iter(self._unclaimed))()
        self._unclaimed[drop] = None

    def remove_unclaimed(self, drop: Drop) -> None:
        self._unclaimed.pop(drop, None)


def open_files_limit() -> int:
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]
