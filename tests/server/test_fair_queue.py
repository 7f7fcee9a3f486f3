import asyncio

from hypothesis import given
from hypothesis import strategies as st

from gateway_server._fair_queue import FairQueue


async def order_of(*waiters):
    """Each is a user, a cluster and whether it is urgent. The first holds the only slot."""
    queue, served = FairQueue(1), []

    async def take(user, cluster, is_urgent):
        async with queue.slot(user, cluster, is_urgent=is_urgent):
            await asyncio.sleep(0)
            served.append(user + cluster + "!" * is_urgent)

    await asyncio.gather(*(take(*waiter) for waiter in waiters))
    return " ".join(served)


async def test_users_take_turns_and_so_do_each_users_clusters():
    many = [("a", "1", False)] * 4
    others = ("a", "2", False), ("b", "1", False), ("b", "1", False), ("a", "3", True)
    assert await order_of(*many, *others) == "a1 b1 a3! b1 a1 a2 a1 a1"


async def test_a_free_slot_goes_to_whoever_holds_fewest():
    queue = FairQueue(3)
    for user in "aab":
        await queue.acquire(user)
    waiters = {user: asyncio.create_task(queue.acquire(user)) for user in "ab"}
    await asyncio.sleep(0)
    queue.release("b")
    await waiters["b"]
    assert not waiters["a"].done()
    waiters["a"].cancel()


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 3), st.integers(0, 12))))
def test_cancelling_at_any_moment_loses_no_slot(users):
    queue, holders = FairQueue(2), []

    async def steps(count):
        for _ in range(count):
            await asyncio.sleep(0)

    async def hold(user, length):
        async with queue.slot(user):
            holders.append(user)
            try:
                assert len(holders) <= 2
                await steps(length)
            finally:
                holders.remove(user)

    async def give_up(user, length, patience):
        holding = asyncio.create_task(hold(user, length))
        await steps(patience)
        holding.cancel()
        [outcome] = await asyncio.gather(holding, return_exceptions=True)
        assert not isinstance(outcome, AssertionError)

    async def run():
        await asyncio.gather(*(give_up(*user) for user in users))
        takers = [asyncio.create_task(queue.acquire("z")) for _ in range(3)]
        await steps(1)
        assert [taker.done() for taker in takers] == [True, True, False]

    asyncio.run(run())
