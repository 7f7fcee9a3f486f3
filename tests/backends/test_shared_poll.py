import asyncio
import time

import pytest

from gateway_backends._shared_poll import SharedPoll
from tests.rigs.waiting import eventually


class Service:
    """Answers each call with its number, once it may."""

    def __init__(self):
        self.calls, self.may_answer, self.error = [], asyncio.Event(), None

    async def ask(self):
        self.calls.append(time.monotonic())
        await self.may_answer.wait()
        if self.error:
            raise self.error
        return len(self.calls)


@pytest.fixture
def service():
    return Service()


async def test_all_who_ask_together_share_one_call_that_begins_after_they_ask(service):
    poll = SharedPoll(service.ask)
    first = asyncio.gather(*(poll.fresh() for _ in range(50)))
    await eventually(lambda: service.calls)
    later = asyncio.gather(*(poll.fresh() for _ in range(50)))
    service.may_answer.set()
    assert (await first, await later, poll.latest) == ([1] * 50, [2] * 50, 2)


async def test_a_recent_answer_may_be_under_way_or_young_but_not_old(service):
    poll = SharedPoll(service.ask)
    first = asyncio.ensure_future(poll.recent(0))
    await eventually(lambda: service.calls)
    second = asyncio.ensure_future(poll.recent(0))
    service.may_answer.set()
    assert [await first, await second, await poll.recent(1000), await poll.recent(0)] == [
        1,
        1,
        1,
        2,
    ]


async def test_calls_are_a_period_apart(service):
    poll, began = SharedPoll(service.ask, period=0.05), time.monotonic()
    service.may_answer.set()
    assert [await poll.fresh(), await poll.fresh()] == [1, 2]
    assert service.calls[1] - began > 0.049


async def test_neither_a_caller_who_gives_up_nor_a_failure_spoils_it_for_others(service):
    poll = SharedPoll(service.ask)
    leaving, staying = asyncio.ensure_future(poll.fresh()), asyncio.ensure_future(poll.fresh())
    await eventually(lambda: service.calls)
    leaving.cancel()
    service.error = ConnectionError()
    service.may_answer.set()
    with pytest.raises(ConnectionError):
        await staying
    service.error = None
    assert await poll.fresh() == 2
