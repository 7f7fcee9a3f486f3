"""The two ends of a stream, over links that break anywhere."""

import asyncio
import contextlib
import random
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway_agent.resumable import Stream, socket_pair
from tests.rigs.waiting import eventually


class Wire:
    """One direction of a link. It passes `budget` bytes, in pieces of `piece`, and then breaks."""

    def __init__(self, budget=float("inf"), piece=2**20):
        self.budget, self.piece, self.passed = budget, piece, 0
        self.pieces = asyncio.Queue()


class Link:
    def __init__(self, out, back):
        self.out, self.back = out, back

    async def send(self, head, body=b""):
        wire, data = self.out, head + body
        kept = data[: int(min(wire.budget - wire.passed, len(data)))]
        wire.passed += len(kept)
        for start in range(0, len(kept), wire.piece):
            wire.pieces.put_nowait(kept[start : start + wire.piece])
        if len(kept) < len(data):
            raise ConnectionResetError
        await asyncio.sleep(0)

    async def receive(self):
        return await self.back.pieces.get()


class Ends:
    def __init__(self, window):
        (near_a, self.a), (near_b, self.b) = socket_pair(), socket_pair()
        self.streams = Stream(near_a, window), Stream(near_b, window)

    async def link(self, forth, back, timeout=None):
        async def carry(stream, link):
            if not stream.is_finished:
                await stream.carry(link, timeout)
            link.out.pieces.put_nowait(b"")
            if stream.is_finished:
                await stream.close()

        await asyncio.gather(*map(carry, self.streams, [Link(forth, back), Link(back, forth)]))

    async def __aenter__(self):
        return self

    async def __aexit__(self, *exception):
        for stream, far in zip(self.streams, (self.a, self.b), strict=True):
            await stream.close()
            far.close()


async def read(source, count=float("inf")):
    data = bytearray()
    while len(data) < count and (more := await asyncio.get_running_loop().sock_recv(source, 2**16)):
        data += more
    return bytes(data)


async def write(sink, messages):
    for message in messages:
        await asyncio.get_running_loop().sock_sendall(sink, message)
        await asyncio.sleep(0)


sizes = st.lists(st.integers(1, 40), max_size=5)
budgets = st.integers(0, 150) | st.just(float("inf"))


@settings(max_examples=300)
@given(
    forth=sizes,
    back=sizes,
    window=st.sampled_from([3, 16, 4096]),
    cuts=st.lists(st.tuples(budgets, st.integers(0, 150), st.booleans()), max_size=12),
    piece=st.sampled_from([1, 5, 1000]),
)
def test_cut_anywhere_in_either_direction_every_byte_arrives_once(forth, back, window, cuts, piece):
    noise = random.Random(0)
    asked, answered = ([noise.randbytes(size) for size in part] for part in (forth, back))

    async def asker(own):
        """It closes straight after its last words, which must still arrive."""
        _, heard = await asyncio.gather(write(own, asked), read(own, sum(back)))
        await write(own, [b"bye"])
        own.close()
        return heard

    async def network(ends):
        for one, other, is_swapped in [*cuts, (float("inf"), float("inf"), False)]:
            wires = [Wire(one, piece), Wire(other, piece)]
            await ends.link(*(reversed(wires) if is_swapped else wires))

    async def run():
        async with asyncio.timeout(30), Ends(window) as ends:
            results = await asyncio.gather(
                asker(ends.a), read(ends.b), write(ends.b, answered), network(ends)
            )
            assert results[:2] == [b"".join(answered), b"".join(asked) + b"bye"]
            assert ends.streams[1].is_finished

    asyncio.run(run())


async def test_a_reader_that_stalls_holds_up_the_writer_and_not_the_other_direction():
    window, total, forth = 100_000, 20_000_000, Wire()
    async with Ends(window) as ends:
        linked = asyncio.create_task(ends.link(forth, Wire()))
        writing = asyncio.create_task(write(ends.a, [bytes(total)]))
        for _ in range(300):
            await write(ends.b, [b"?"])
            assert await read(ends.a, 1) == b"?"
        in_kernel = 4 * 2**20
        assert not writing.done() and window <= forth.passed < window + in_kernel
        assert len(await read(ends.b, total)) == total
        ends.a.close()
        await linked
        assert all(stream.is_finished for stream in ends.streams)


async def test_a_silent_link_is_given_up_and_a_quiet_one_is_not():
    async with Ends(100) as ends:
        stream = ends.streams[0]
        await stream.carry(Link(Wire(), Wire()), timeout=0.05)
        assert not stream.is_finished
        linked = asyncio.create_task(ends.link(forth := Wire(), Wire(), timeout=3))
        await eventually(lambda: forth.passed >= 9 * 5 or linked.done())
        assert not linked.done()
        linked.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await linked


@pytest.mark.parametrize(
    "frames",
    [
        struct.pack("!cQ", b"D", 10**6) + bytes(10**6),
        struct.pack("!cQ", b"A", 1),
        struct.pack("!cQ", b"R", 1),
        b"GET / HTTP/1.1\r\n",
    ],
    ids=["beyond the window", "acknowledges too much", "resumes too late", "junk"],
)
async def test_a_peer_that_breaks_the_rules_ends_the_stream(frames):
    async with Ends(1000) as ends:
        (back := Wire()).pieces.put_nowait(frames)
        await ends.streams[0].carry(Link(Wire(), back))
        assert ends.streams[0].is_finished
