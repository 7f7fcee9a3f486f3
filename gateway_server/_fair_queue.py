"""A limit on how much is under way at once, shared among users so that none starves another."""

import asyncio
import contextlib
from collections import Counter, deque
from collections.abc import AsyncIterator
from dataclasses import dataclass, field


@dataclass(slots=True)
class _Waiters:
    """The waiters of one user."""

    urgent: deque[asyncio.Future[None]] = field(default_factory=deque)
    by_cluster: dict[str, deque[asyncio.Future[None]]] = field(default_factory=dict)
    served_in_turn: int = 0
    """How many waiters of the first cluster have had a slot since its turn began."""

    def __bool__(self) -> bool:
        return bool(self.urgent or self.by_cluster)

    def pop(self, longest_turn: int) -> asyncio.Future[None]:
        if self.urgent:
            return self.urgent.popleft()
        cluster, queue = next(iter(self.by_cluster.items()))
        first = queue.popleft()
        self.served_in_turn += 1
        if not queue or self.served_in_turn == longest_turn:
            del self.by_cluster[cluster]
            self.served_in_turn = 0
            if queue:
                self.by_cluster[cluster] = queue
        return first


class FairQueue:
    """A semaphore that is fair among users.

    A free slot goes to the waiting user who holds the fewest, and among equals to each in turn. Of
    one user's waiters the urgent ones go first, and then each of that user's clusters in turn. A
    cluster's turn lasts for up to `longest_turn` of its waiters.
    """

    def __init__(self, slots: int, longest_turn: int = 1) -> None:
        self._free, self._longest_turn = slots, longest_turn
        self._held = Counter[str]()
        self._waiting: dict[str, _Waiters] = {}

    @contextlib.asynccontextmanager
    async def slot(
        self, user: str, cluster: str = "", *, is_urgent: bool = False
    ) -> AsyncIterator[None]:
        await self.acquire(user, cluster, is_urgent=is_urgent)
        try:
            yield
        finally:
            self.release(user)

    async def acquire(self, user: str, cluster: str = "", *, is_urgent: bool = False) -> None:
        if self._free:
            self._free -= 1
            self._held[user] += 1
            return
        granted = asyncio.get_running_loop().create_future()
        waiters = self._waiting.setdefault(user, _Waiters())
        if is_urgent:
            waiters.urgent.append(granted)
        else:
            waiters.by_cluster.setdefault(cluster, deque()).append(granted)
        try:
            await granted
        except asyncio.CancelledError:
            if not granted.cancelled():
                self.release(user)  # The slot came together with the cancellation.
            raise

    def release(self, user: str) -> None:
        self._held[user] -= 1
        if not self._held[user]:
            del self._held[user]
        if user in self._waiting:
            self._waiting[user] = self._waiting.pop(user)  # The user has just had a turn.
        while self._waiting:
            next_user = min(self._waiting, key=self._held.__getitem__)
            waiters = self._waiting.pop(next_user)
            granted = waiters.pop(self._longest_turn)
            if waiters:
                self._waiting[next_user] = waiters
            if not granted.cancelled():
                self._held[next_user] += 1
                granted.set_result(None)
                return
        self._free += 1
