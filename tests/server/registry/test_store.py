"""The store, through a kind of record that exists only here."""

import asyncio
import contextlib
from dataclasses import dataclass

import pytest
import sqlalchemy as sa

from gateway_server._errors import Conflict, NoRoom, NotFound, StorageUnavailable, Unavailable
from gateway_server._registry import DatabaseUrl, Profile, Registry, Sealer
from gateway_server._registry.store import FlatRows, Kind
from tests.rigs.statements import record_statements
from tests.rigs.waiting import eventually


@dataclass
class Note:
    name: str
    text: str = ""
    revision: int = 0
    ended_at: float | None = None


def table_of_notes(name):
    return sa.Table(
        name,
        sa.MetaData(),
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("text", sa.Text, nullable=False),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.Column("ended_at", sa.Double, index=True),
        sa.Column("sequence", sa.BigInteger, nullable=False, index=True),
    )


NOTES, MEMOS = table_of_notes("notes"), table_of_notes("memos")
SEALER = Sealer([Sealer.new_key()])


class Replica:
    """A registry with two more kinds. Nothing runs in its background unless it joins."""

    def __init__(self, registry):
        self.registry, self.store = registry, registry.store
        self.notes = Kind(self.store, "note", FlatRows(NOTES, Note))
        self.memos = Kind(self.store, "memo", FlatRows(MEMOS, Note))

    async def add(self, name):
        await self.store.write(lambda transaction: transaction.add(self.notes, Note(name)))

    async def set(self, name, term=None, **values):
        await self.notes.update(name, lambda draft: vars(draft).update(values), term)


@pytest.fixture
async def open_replica(simulation):
    (simulation.directory / "state").mkdir(exist_ok=True)
    url = DatabaseUrl.parse(simulation.config.DaskGateway.db_url)

    async def open_one():
        registry = await Registry.open(database := url.database(), SEALER)
        stack.push_async_callback(registry.close)
        await database.write(lambda c: [one.create(c, checkfirst=True) for one in (NOTES, MEMOS)])
        return Replica(registry)

    async with contextlib.AsyncExitStack() as stack:
        yield open_one


@pytest.fixture
async def one(open_replica):
    replica = await open_replica()
    await replica.registry.refresh()
    return replica


@pytest.fixture
async def other(one, open_replica, monkeypatch):
    """A second replica. On SQLite the two share one connection, as if it were a server."""
    database = one.store.database
    if database.is_shared:
        replica = await open_replica()
    else:
        monkeypatch.setattr(database, "is_shared", True)
        replica = Replica(
            Registry(database, SEALER, one.registry.gateway_id, one.registry.identity)
        )
    await replica.registry.refresh()
    return replica


async def test_a_record_is_in_memory_until_it_ends_and_then_never_changes(one):
    await one.add("a")
    await one.set("a", text="first")
    await one.set("a", text="first")
    assert one.notes.cached == {"a": Note("a", "first", revision=1)}
    with pytest.raises(Conflict, match="The note a exists"):
        await one.add("a")

    await one.set("a", ended_at=5)
    await one.set("a", text="too late")
    assert not one.notes.cached
    assert await one.notes.get("a") == Note("a", "first", revision=2, ended_at=5)
    with pytest.raises(NotFound, match="There is no note 'b'"):
        await one.set("b", text="nowhere")


def refuse(_):
    raise NoRoom("The disk is full.")


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        (lambda one, transaction: refuse(None), NoRoom),
        (lambda one, transaction: transaction.execute(refuse), NoRoom),
        (lambda one, transaction: transaction.add(one.memos, Note("ended")), sa.exc.IntegrityError),
    ],
)
async def test_records_of_two_kinds_commit_together_or_not_at_all(one, fault, error):
    await one.add("a")
    await one.store.write(lambda edit: edit.add(one.memos, Note("ended", ended_at=1)))

    def write(name, then):
        def edit(transaction):
            transaction.draft(one.notes, "a").text += name
            transaction.add(one.memos, Note(name))
            then(one, transaction)

        return one.store.write(edit)

    writes = write("x", lambda *_: None), write("y", fault), write("z", lambda *_: None)
    before, failed, after = await asyncio.gather(*writes, return_exceptions=True)
    assert (before, type(failed), after) == (None, error, None)
    assert (one.notes.get_live("a").text, list(one.memos.cached)) == ("xz", ["x", "z"])
    assert await one.memos.find("y") is None


async def test_an_upload_that_was_given_up_fails_no_other_edit(one):
    def attach(_):
        raise StorageUnavailable("An upload was given up.")

    refused = one.store.write(lambda edit: edit.execute(attach), alone=True)
    behind = one.store.write(lambda edit: edit.add(one.notes, Note("a")), alone=True)
    failed, after = await asyncio.gather(refused, behind, return_exceptions=True)
    assert (type(failed), after) == (StorageUnavailable, None)
    assert list(one.notes.cached) == ["a"]


async def test_slow_edits_take_turns_with_the_others(one):
    served = []

    async def quick():
        for _ in range(2):
            await one.store.write(lambda edit: edit.add(one.notes, Note(str(len(served)))))
        served.append("quick")

    def slow(transaction):
        served.append("slow")
        transaction.execute(lambda _: None)

    await asyncio.gather(*(one.store.write(slow, alone=True) for _ in range(10)), quick())
    assert served.index("quick") <= 2


async def test_an_edit_of_a_former_leader_is_refused(open_replica):
    one = await open_replica()
    await one.registry.join(Profile())
    await one.add("a")
    await one.set("a", one.registry.replicas.term, text="led")
    with pytest.raises(Unavailable, match="taken the lead"):
        await one.set("a", one.registry.replicas.term - 1, text="too late")
    assert one.notes.get_live("a").text == "led"


async def test_an_edit_sees_what_another_replica_has_committed(one, other):
    def append(draft):
        draft.text += "."

    await one.add("a")
    await asyncio.gather(*(each.notes.update("a", append) for each in (one, other) * 10))
    for each in (one, other):
        await each.registry.refresh()
        assert each.notes.get_live("a") == Note("a", "." * 20, revision=20)


async def test_a_record_that_ended_and_was_deleted_unseen_leaves_memory(one, other):
    await one.add("a")
    await other.registry.refresh()
    await one.set("a", ended_at=1)
    await one.store.database.write(lambda connection: connection.execute(NOTES.delete()))
    await one.add("b")
    await other.registry.refresh()
    assert list(other.notes.cached) == ["b"]


async def test_a_record_that_memory_lacks_yet_can_be_waited_for(one, other):
    await one.add("a")
    waiter = asyncio.create_task(other.notes.wait_for("a", lambda note: note.text))
    await eventually(lambda: other.notes.cached)
    await other.set("a", text="news")
    assert (await waiter).text == "news"


async def test_waiters_get_a_change_and_the_end_without_reading(one):
    await one.add("a")
    statements = record_statements(one.registry)
    for values in ({"text": "news"}, {"ended_at": 1}):
        seen = one.notes.get_live("a")
        waits = asyncio.gather(*(one.notes.wait_for("a", seen.__ne__) for _ in range(100)))
        await asyncio.sleep(0)
        await one.set("a", **values)
        assert {note.revision for note in await waits} == {seen.revision + 1}
    assert not [text for text, _ in statements if "FROM notes" in text]
