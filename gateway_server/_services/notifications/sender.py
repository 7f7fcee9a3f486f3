"""Sends each notification until it is taken, or given up.

It is marked as sent only afterwards, so a crash may repeat it but cannot lose it.
"""

import functools
import json
import time
from collections import Counter
from collections.abc import Hashable, Iterator

from ..._errors import Damaged, Refusal, Unavailable
from ..._model import Notification, NotificationStatus
from ..._registry import Registry
from ..leader_loop import LeaderLoop, Work
from . import webhooks
from .mail import send_mail
from .messages import Message
from .rules import NotificationRules

_FIRST_PAUSE, _LONGEST_PAUSE = 2, 1800
# After a long outage of the gateway, the receiver may need a moment to come back too.
_LEAST_TRIES = 10
_SENDS_OF_A_USER = 20


class NotificationSender:
    """Each user's destination is a lane, so a dead receiver holds up only what is meant for it."""

    def __init__(self, registry: Registry, rules: NotificationRules, gateway_url: str) -> None:
        self._registry, self._rules, self._gateway_url = registry, rules, gateway_url
        self._notifications = registry.notifications
        self._loop = LeaderLoop(registry, registry.notifications, self._find_work)
        self._pause_ends: dict[str, float] = {}
        """When each may be tried again, by the monotonic clock."""

    async def run(self) -> None:
        await self._loop.run()

    async def deliver(self, notification: Notification) -> None:
        """Raises `Unavailable` if a later try may succeed, and any other `Refusal` if not."""
        if (destination := notification.destination) is None:
            raise Damaged("Its destination is damaged in the gateway's database.")
        self._rules.require_allowed(destination)  # The admin may have changed the rules since.
        message = Message(notification, self._gateway_url)
        if destination.form == "mail" and (server := self._rules.mail_server):
            await send_mail(message.as_mail(server.sender, destination.target), self._rules)
        else:
            body = json.dumps(message.as_json(destination.form)).encode()
            key = webhooks.signing_key(self._registry, notification.owner)
            await webhooks.post(destination.target, body, notification.key, key, self._rules)

    def _find_work(self) -> Iterator[tuple[Hashable, Work]]:
        unsent, now = self._notifications.cached, time.monotonic()
        self._pause_ends = {key: end for key, end in self._pause_ends.items() if key in unsent}
        sending = Counter(lane[0] for lane in self._loop.busy if isinstance(lane, tuple))
        for one in sorted(unsent.values(), key=lambda one: (one.tries, one.created_at)):
            lane, is_due = (one.owner, one.destination), self._pause_ends.get(one.key, 0) <= now
            if is_due and lane not in self._loop.busy and sending[one.owner] < _SENDS_OF_A_USER:
                sending[one.owner] += 1
                yield lane, functools.partial(self._try, one)

    async def _try(self, notification: Notification, term: int) -> None:
        failure: Refusal | None = None
        try:
            await self.deliver(notification)
        except Refusal as refusal:
            failure = refusal
        pause = min(_FIRST_PAUSE * 2 ** min(notification.tries, 20), _LONGEST_PAUSE)
        self._pause_ends[notification.key] = time.monotonic() + pause

        def edit(draft: Notification) -> None:
            now = time.time()
            draft.tries, draft.problem = draft.tries + 1, str(failure) if failure else None
            has_time = now < draft.created_at + self._rules.give_up_after
            if failure is None:
                draft.status, draft.ended_at = NotificationStatus.SENT, now
            elif not (
                isinstance(failure, Unavailable) and (has_time or draft.tries < _LEAST_TRIES)
            ):
                draft.status, draft.ended_at = NotificationStatus.FAILED, now

        await self._notifications.update(notification.key, edit, term)
