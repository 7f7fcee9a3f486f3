import errno
import os
import signal

import psutil
import pytest
from traitlets import TraitError

from gateway_backends.local import LocalBackend, LocalClusterConfig, UnsafeLocalBackend
from gateway_server.backends import (
    BackendContext,
    Launch,
    Member,
    PermanentError,
    Resources,
    Role,
    Shape,
    State,
)
from gateway_server.models import User
from tests.rigs.waiting import eventually

MEMBER = Member("c-scheduler", Role.SCHEDULER, "c", "alice")


@pytest.fixture
def woken():
    return []


@pytest.fixture
async def backend(tmp_path, woken):
    backend = UnsafeLocalBackend(sigterm_timeout=0.2)
    await backend.setup(BackendContext("label", tmp_path, woken.append))
    yield backend
    await backend.stop_member(MEMBER)
    await backend.cleanup()


async def run(backend, script):
    """Start a member and return the words of its first line."""
    code = f"import os, subprocess, sys, time\n{script}\nsys.stdout.flush()\ntime.sleep(300)"
    shape = Shape(Resources(1, 2**30), {"main.py": code.encode()}, "main.py", {})
    await backend.start_member(Launch(MEMBER, shape, {}))

    async def first_line():
        line, end, _ = (await backend.read_log(MEMBER, 10_000)).data.partition(b"\n")
        return end and line.decode().split()

    return await eventually(first_line)


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


async def observe(backend):
    return (await backend.check_members([MEMBER]))[MEMBER.name]


DAEMON = """
daemon = subprocess.check_output("env -i setsid sleep 300 >/dev/null & echo $!", shell=True)
print(os.getpid(), int(daemon))
"""


async def test_a_daemon_that_hides_ends_with_its_member(backend, woken):
    member, daemon = [psutil.Process(int(pid)) for pid in await run(backend, DAEMON)]
    member.kill()
    await eventually(lambda: woken)
    assert is_gone(daemon)
    assert (await observe(backend)).exit_status == -signal.SIGKILL


async def test_a_member_whose_keeper_was_killed_is_still_stopped(backend, woken):
    member, keeper = [
        psutil.Process(int(p)) for p in await run(backend, "print(os.getpid(), os.getppid())")
    ]
    keeper.kill()
    await eventually(lambda: woken)
    seen = await observe(backend)
    assert (seen.state, seen.exit_status) == (State.EXITED, None)
    await backend.stop_member(MEMBER)
    await eventually(lambda: is_gone(member))


async def test_the_gateway_signals_no_process_id_so_a_recycled_one_is_safe(backend, monkeypatch):
    [pid] = await run(backend, "print(os.getpid())")
    member, signalled = psutil.Process(int(pid)), []
    for name in ("kill", "killpg"):
        monkeypatch.setattr(os, name, lambda *arguments: signalled.append(arguments))
    await backend.stop_member(MEMBER)
    await backend.stop_member(MEMBER)
    assert not signalled
    assert is_gone(member)


async def test_a_second_start_of_one_name_launches_nothing(backend):
    assert await run(backend, "print(os.getpid())") == await run(backend, "print('second')")


async def test_members_inherit_only_listed_variables(backend, monkeypatch):
    monkeypatch.setenv("DASK_GATEWAY_ENCRYPT_KEYS", "secret")
    monkeypatch.setenv("LANG", "C.UTF-8")
    names = await run(backend, "print(*os.environ)")
    assert "LANG" in names and "DASK_GATEWAY_ENCRYPT_KEYS" not in names


async def test_a_stop_removes_the_directory_but_follows_no_link(backend, tmp_path):
    (kept := tmp_path / "kept").mkdir()
    (kept / "file").touch()
    link = f"os.symlink({str(kept)!r}, 'link')"
    script = f"{link}; os.makedirs('a/b'); os.chmod('a', 0o500); print(1)"
    await run(backend, script)
    await backend.stop_member(MEMBER)
    assert [path.name for path in (tmp_path / "members/label").rglob("*")] == ["aside"]
    assert (kept / "file").exists()


async def test_a_missing_python_is_reported_as_an_exit(backend, woken):
    backend.python = "/no/such/python"
    assert await run(backend, "") == [
        "Cannot",
        "run",
        "'/no/such/python':",
        "No",
        "such",
        "file",
        "or",
        "directory.",
    ]
    await eventually(lambda: woken)
    assert (await observe(backend)).exit_status == 127


@pytest.mark.parametrize(
    ("setting", "value"), [("worker_cores", 100_000), ("worker_memory", "900 TB")]
)
async def test_a_worker_larger_than_the_machine_is_refused(backend, setting, value):
    config = LocalClusterConfig(**{setting: value})
    with pytest.raises(PermanentError, match=f"{setting} is .* but this machine has"):
        await backend.validate(config, User("alice"), Role.WORKER)
    setattr(backend, setting.replace("worker", "max_member"), value)
    assert await backend.validate(config, User("alice"), Role.WORKER) == {}


@pytest.mark.parametrize(
    ("name", "message"),
    [("root", "system account"), ("nobody", "system account"), ("../x", "no Unix account")],
)
async def test_only_peoples_accounts_may_run_members(name, message):
    with pytest.raises(PermanentError, match=message):
        await LocalBackend().validate(LocalClusterConfig(), User(name), Role.WORKER)


async def test_running_as_other_users_needs_root(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    with pytest.raises(PermanentError, match="must be root"):
        await LocalBackend().setup(BackendContext("label", tmp_path, print))


async def test_a_very_deep_tree_does_not_keep_a_member_from_ending(backend, tmp_path):
    await run(backend, "for _ in range(1500):\n os.mkdir('d'); os.chdir('d')\nprint(1)")
    await backend.stop_member(MEMBER)
    assert [path.name for path in (tmp_path / "members/label").rglob("*")] == ["aside"]


async def test_a_member_is_stopped_on_a_disk_with_no_room_for_a_name(
    backend, tmp_path, monkeypatch
):
    def rename(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    await run(backend, "print(1)")
    monkeypatch.setattr(os, "rename", rename)
    await backend.stop_member(MEMBER)
    assert [path.name for path in (tmp_path / "members/label").rglob("*")] == ["aside"]


def test_a_bound_too_small_for_a_saved_tail_is_refused():
    with pytest.raises(TraitError, match="max_log_size must be at least 4 MiB"):
        UnsafeLocalBackend(max_log_size="100 kB")
