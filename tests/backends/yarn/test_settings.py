"""What needs no Hadoop."""

import subprocess
import sys
from types import SimpleNamespace

import pytest
import skein

from gateway_backends.yarn import YarnBackend, YarnClusterConfig
from gateway_backends.yarn._application import member_settings
from gateway_backends.yarn._applications import _own
from gateway_backends.yarn._skein import Skein
from gateway_backends.yarn._status import observe_container, refusal
from gateway_server._config import build_site, read_config
from gateway_server.backends import BackendContext, Member, PermanentError, Role, TemporaryError


def test_dask_gateways_names_load(tmp_path):
    (tmp_path / "config.py").write_text(
        "import skein\n"
        "from gateway_server.backends.yarn import YarnBackend\n"
        "c.DaskGateway.backend_class = 'dask_gateway_server.backends.yarn.YarnBackend'\n"
        "c.Proxy.address = ':8000'\n"
        "c.SimpleAuthenticator.update(password='x', allow_impersonation=True)\n"
        "c.YarnBackend.update(principal='dask', keytab='k', app_client_cache_max_size=5)\n"
        "c.YarnClusterConfig.update(queue='q', scheduler_setup='a', worker_setup='b')\n"
        "file = skein.File('hdfs:///e.zip', visibility='public')\n"
        "c.YarnClusterConfig.localize_files = {'env': file}"
    )
    site = build_site(read_config(tmp_path / "config.py"))
    settings = member_settings(site.backends["yarn"].cluster_config(), Role.WORKER)
    assert (site.warnings, settings["queue"], settings["setup"]) == ([], "q", "b")
    file = skein.File.from_dict(settings["files"]["env"])
    assert (str(file.type), str(file.visibility)) == ("ARCHIVE", "PUBLIC")


def test_each_cluster_has_its_own_control_credentials_and_the_master_its_memory():
    config = YarnClusterConfig(worker_cores=0.5)
    scheduler, worker = (member_settings(config, role) for role in Role)
    assert (
        scheduler["credentials"] == worker["credentials"] != YarnClusterConfig().control_credentials
    )
    assert (scheduler["memory_mb"], worker["memory_mb"], worker["vcores"]) == (2048 + 384, 2048, 1)


@pytest.mark.parametrize("given", [5, {"sorce": "x"}, {"source": "hdfs:///x", "type": "folder"}])
def test_a_bad_file_is_named(given):
    with pytest.raises(PermanentError, match=r"localize_files\['x'\]"):
        member_settings(YarnClusterConfig(localize_files={"x": given}), Role.WORKER)


def test_preemption_is_named():
    container = SimpleNamespace(state="FAILED", exit_message="Container preempted by scheduler")
    assert observe_container(container, "q").code == "preempted"


async def test_application_clients_sit_in_a_bounded_cache(tmp_path):
    connection, credentials = (
        Skein({}, tmp_path, 1, cache_size=2),
        YarnClusterConfig().control_credentials,
    )

    def client_of(name):
        return connection.master(
            SimpleNamespace(id=name, host="127.0.0.1", port=1), credentials, lambda c: c
        )

    a, b = await client_of("a"), await client_of("b")
    assert await client_of("a") is a
    await client_of("c")
    assert await client_of("a") is a and await client_of("b") is not b
    await connection.close()


@pytest.mark.parametrize(
    ("login", "words"),
    [
        ({}, "needs `yarn` and Java"),
        ({"principal": "dask"}, "needs both"),
        ({"principal": "dask", "keytab": "/no/keytab"}, "keytab doesn't exist"),
    ],
)
async def test_a_machine_that_is_not_set_up_stops_the_start(tmp_path, monkeypatch, login, words):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(PermanentError, match=words):
        await YarnBackend(**login).setup(BackendContext("label", tmp_path, print))


def test_a_missing_extra_gives_the_install_command():
    code = "import sys; sys.modules['skein'] = None; import gateway_backends.yarn"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install 'cluster-gateway[yarn]'" in result.stderr


@pytest.mark.parametrize(
    ("said", "kind"),
    [
        ("File does not exist: hdfs://standby/connectors/timeout.zip", PermanentError),
        ("Call From a/10.0.0.1 to b:8032 failed on connection exception", TemporaryError),
    ],
)
def test_only_trouble_that_passes_is_retried(said, kind):
    assert type(refusal(Exception(f"Failed to submit application, exception:\n{said}"))) is kind


def test_a_copied_name_is_not_the_application_and_a_running_twin_goes_first():
    def report(id, user, state):
        return SimpleNamespace(id=id, user=user, state=state, name="cluster-gateway-c")

    reports = [
        report("1", "eve", "RUNNING"),
        report("2", "alice", "ACCEPTED"),
        report("3", "alice", "RUNNING"),
    ]
    member = Member("c-scheduler", Role.SCHEDULER, "c", "alice")
    assert [found.id for found in _own(member, reports)] == ["3", "2"]
