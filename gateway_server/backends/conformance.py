"""Tests that every backend must pass. They need pytest and pytest-asyncio.

class TestMyBackend(BackendConformance):
    @pytest.fixture
    def make_backend(self):
        return lambda: MyBackend(...)
"""

import asyncio
import json
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import pytest
import pytest_asyncio

from ..models import User
from ._base import Backend
from ._cluster_config import ClusterConfig
from ._types import BackendContext, Identity, Launch, Member, Observation, Role, Shape, State

__all__ = ["BackendConformance"]

_Found = TypeVar("_Found")

_AWKWARD_TEXT = 'a b\'; $(x) $$ `y` %s {z} \\ "é"\nsecond line'
_EVERY_BYTE = bytes(range(256))
_GONE = (State.EXITED, State.ABSENT)

# Each member of a role has the same files, so its environment tells it what to do.
_SCRIPT = b"""
import json, os, pathlib, signal, socket, sys, time

here = pathlib.Path(__file__).parent
act = os.environ["ACT"]
if act == "fail":
    print("to stdout", flush=True)
    print("to stderr", file=sys.stderr, flush=True)
    sys.exit(3)
if act == "count":
    for number in range(3000):
        print("line", number, flush=True)
        time.sleep(0.1)
if act == "resist":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if os.fork():
        time.sleep(600)
    os.setsid()
server = socket.create_server((os.environ.get("CLUSTER_GATEWAY_HOST", ""), 0))
report = {
    "port": server.getsockname()[1],
    "text": os.environb[b"TEXT"].decode(),
    "file": (here / "data.bin").read_bytes().hex(),
    "is_public": bool(here.stat().st_mode & 0o001 and (here / "data.bin").stat().st_mode & 0o004),
}
print("report", json.dumps(report), flush=True)
time.sleep(600)
"""


class _Bench:
    """One backend under test, with one cluster on it."""

    def __init__(
        self, make_backend: Callable[[], Backend], owner: str, directory: Path, patience: float
    ) -> None:
        self.make_backend, self.owner, self.patience = make_backend, owner, patience
        self.context = BackendContext(f"{secrets.token_hex(6)}-test", directory, lambda _: None)
        self.cluster = secrets.token_hex(8)
        self.started: list[Member] = []
        self._config: ClusterConfig | None = None

    async def open(self) -> None:
        self.backend = self.make_backend()
        await self.backend.setup(self.context)

    async def close(self) -> None:
        for member in reversed(self.started):
            await self.stop(member)
        await self.backend.cleanup()

    async def shape(self, role: Role) -> Shape:
        config = self._config = self._config or self.backend.cluster_config_class(
            config=self.backend.config
        )
        settings = await self.backend.validate(config, User(self.owner), role)
        files = {"main.py": _SCRIPT, "data.bin": _EVERY_BYTE}
        return Shape(config.resources(role), files, "main.py", json.loads(json.dumps(settings)))

    async def name(self, role: Role) -> Member:
        is_worker = role is Role.WORKER
        return Member(
            name=f"{self.cluster}-{f'worker-{len(self.started)}' if is_worker else 'scheduler'}",
            role=role,
            cluster=self.cluster,
            owner=self.owner,
            group="default" if is_worker else None,
            settings=(await self.shape(role)).settings,
            cluster_handle=self.started[0].handle if self.started else None,
        )

    async def start(self, role: Role, act: str = "serve") -> Member:
        """Workers start only once their scheduler runs, as in a gateway."""
        if role is Role.WORKER and not self.started:
            await self.reaches(await self.start(Role.SCHEDULER), State.RUNNING)
        member = await self.name(role)
        launch = Launch(member, await self.shape(role), {"ACT": act, "TEXT": _AWKWARD_TEXT})
        self.started.append(member)
        if role is Role.WORKER:
            handle = await self.backend.start_worker(launch)
        else:
            groups = {"default": await self.shape(Role.WORKER)}
            handle = await self.backend.start_cluster(launch, groups)
        self.started[-1] = replace(member, handle=json.loads(json.dumps(handle)))
        return self.started[-1]

    async def stop(self, member: Member) -> None:
        is_worker = member.role is Role.WORKER
        await (self.backend.stop_worker if is_worker else self.backend.stop_cluster)(member)

    async def check(self, member: Member) -> Observation:
        is_worker = member.role is Role.WORKER
        check = self.backend.check_workers if is_worker else self.backend.check_clusters
        return (await check([member]))[member.name]

    async def reaches(self, member: Member, *states: State) -> Observation:
        async def find() -> Observation | None:
            return seen if (seen := await self.check(member)).state in states else None

        return await self.until(find)

    async def log_with(self, member: Member, text: bytes) -> bytes:
        async def find() -> bytes | None:
            data = (await self.backend.read_log(member, 1024**2)).data
            return data if text in data and data.endswith(b"\n") else None

        return await self.until(find)

    async def report(self, member: Member) -> dict[str, object]:
        log = await self.log_with(member, b"report {")
        return dict(json.loads(log.partition(b"report ")[2].splitlines()[0]))

    async def until(self, find: Callable[[], Awaitable[_Found | None]]) -> _Found:
        async with asyncio.timeout(self.patience):
            while (found := await find()) is None:  # noqa: ASYNC110
                await asyncio.sleep(0.05)
        return found


async def _answers(host: object, port: object) -> bool:
    try:
        _, writer = await asyncio.wait_for(asyncio.open_connection(str(host), str(port)), 2)
    except OSError:
        return False
    writer.close()
    return True


_each_role = pytest.mark.parametrize("role", list(Role))


@pytest.mark.asyncio
class BackendConformance:
    """The tests of the contract that `Backend` states, run on the backend's real service.

    Subclass it and provide the fixture `make_backend`: a function that returns a new, configured
    backend at each call. The tests call `setup`, start small Python scripts as members, and stop
    them again. They must be able to reach a scheduler's host, as a gateway must.
    """

    patience = 60.0
    """The longest wait for anything, in seconds."""

    @pytest.fixture
    def owner(self) -> str:
        """Return the user who owns the members. Override it if the backend needs a real account."""
        return "alice"

    @pytest_asyncio.fixture
    async def bench(
        self, make_backend: Callable[[], Backend], owner: str, tmp_path: Path
    ) -> AsyncIterator[_Bench]:
        bench = _Bench(make_backend, owner, tmp_path, self.patience)
        await bench.open()
        yield bench
        await bench.close()

    @_each_role
    async def test_files_and_environment_arrive_whole(self, bench: _Bench, role: Role) -> None:
        report = await bench.report(await bench.start(role))
        assert report["text"] == _AWKWARD_TEXT
        assert report["file"] == _EVERY_BYTE.hex()
        assert bench.backend.identity is Identity.ISOLATED or not report["is_public"]

    async def test_a_scheduler_listens_on_the_confirmed_host(self, bench: _Bench) -> None:
        scheduler = await bench.start(Role.SCHEDULER)
        port = (await bench.report(scheduler))["port"]
        assert await _answers((await bench.reaches(scheduler, State.RUNNING)).host, port)
        assert scheduler.handle is not None and "version" in scheduler.handle

    @_each_role
    async def test_an_exit_keeps_its_status_and_output(self, bench: _Bench, role: Role) -> None:
        member = await bench.start(role, "fail")
        assert (await bench.reaches(member, *_GONE)).exit_status == 3
        assert b"to stdout" in await bench.log_with(member, b"to stderr")

    async def test_what_was_never_started_is_absent_and_can_be_stopped(self, bench: _Bench) -> None:
        async def check_absent(member: Member) -> None:
            assert (await bench.check(member)).state is State.ABSENT
            assert (await bench.backend.read_log(member, 100)).data == b""
            await bench.stop(member)

        await check_absent(await bench.name(Role.SCHEDULER))
        await bench.reaches(await bench.start(Role.SCHEDULER), State.RUNNING)
        await check_absent(await bench.name(Role.WORKER))

    @_each_role
    async def test_a_stop_can_be_repeated(self, bench: _Bench, role: Role) -> None:
        member = await bench.start(role)
        await bench.stop(member)
        await bench.stop(member)
        await bench.reaches(member, *_GONE)
        await bench.stop(member)
        assert (await bench.check(member)).state in _GONE

    async def test_a_stop_ends_children_that_resist(self, bench: _Bench) -> None:
        scheduler = await bench.start(Role.SCHEDULER, "resist")
        port = (await bench.report(scheduler))["port"]
        host = (await bench.reaches(scheduler, State.RUNNING)).host
        assert await _answers(host, port)
        await bench.stop(scheduler)
        await bench.reaches(scheduler, *_GONE)

        async def silence() -> bool | None:
            return None if await _answers(host, port) else True

        assert await bench.until(silence)

    async def test_one_check_tells_workers_apart(self, bench: _Bench) -> None:
        workers = [await bench.start(Role.WORKER, act) for act in ("serve", "serve", "fail")]
        running, stopped, failed = workers
        await bench.stop(stopped)
        await bench.reaches(running, State.RUNNING)
        await bench.reaches(stopped, *_GONE)
        await bench.reaches(failed, State.EXITED)
        seen = await bench.backend.check_workers(workers)
        assert seen[running.name].state is State.RUNNING
        assert seen[stopped.name].state in _GONE
        assert seen[failed.name].exit_status == 3
        assert (await bench.check(bench.started[0])).state is State.RUNNING

    async def test_members_outlive_the_backend_and_are_found_by_name(self, bench: _Bench) -> None:
        await bench.report(await bench.start(Role.WORKER))
        await bench.backend.cleanup()
        await bench.open()
        for member in reversed(bench.started):
            by_name = replace(member, handle=None, cluster_handle=None)
            await bench.reaches(by_name, State.RUNNING)
            assert await bench.report(by_name)
            await bench.stop(by_name)
            await bench.reaches(member, *_GONE)

    async def test_a_log_is_read_by_its_tail_and_then_onward(self, bench: _Bench) -> None:
        member = await bench.start(Role.SCHEDULER, "count")
        await bench.log_with(member, b"line 5\n")
        tail = (await bench.backend.read_log(member, 20)).data
        assert 0 < len(tail) <= 20 and b"line 0\n" not in tail
        chunk = await bench.backend.read_log(member, 1024**2)
        text = chunk.data
        wanted = b"line %d\n" % (text.count(b"line ") + 15)
        async with asyncio.timeout(self.patience):
            while wanted not in text:
                await asyncio.sleep(0.2)
                chunk = await bench.backend.read_log(member, 1024**2, chunk.cursor)
                text += chunk.data
        numbers = [int(line[5:]) for line in text.splitlines()[:-1] if line.startswith(b"line ")]
        assert numbers == list(range(len(numbers)))

    async def test_it_lists_its_own_members_and_no_others(self, bench: _Bench) -> None:
        if type(bench.backend).list_members is Backend.list_members:
            pytest.skip("This backend does not list its members.")
        await bench.reaches(await bench.start(Role.WORKER), State.RUNNING)
        listed = await bench.backend.list_members()
        assert {(m.name, m.role, m.cluster) for m in listed} == {
            (m.name, m.role, m.cluster) for m in bench.started
        }
        other_gateway = bench.make_backend()
        await other_gateway.setup(replace(bench.context, label=f"{secrets.token_hex(6)}-test"))
        try:
            assert not await other_gateway.list_members()
        finally:
            await other_gateway.cleanup()
        for member in listed:
            await bench.stop(member)
        for member in bench.started:
            await bench.reaches(member, *_GONE)

    @pytest.fixture
    def needs_no_accounts(self, make_backend: Callable[[], Backend]) -> None:
        if make_backend().identity is Identity.REQUESTER:
            pytest.skip("This backend needs real accounts.")

    @pytest.mark.usefixtures("needs_no_accounts")
    @pytest.mark.parametrize("name", ["a.b@example.org", "A B", "../x", "josé", "用户", "x" * 200])
    async def test_any_user_name_works(self, bench: _Bench, name: str) -> None:
        bench.owner = name
        assert await bench.report(await bench.start(Role.SCHEDULER))
