"""Reloading the config of a gateway that has clusters and connections."""

import asyncio
import ssl
import textwrap

import pytest

from gateway_client import GatewayAuthError, GatewayRequestError, GatewayWarning, QuotaError
from gateway_server._config import load_site, reloaded
from gateway_server.auth import Authenticator, unauthorized
from gateway_server.backends import PermanentError
from gateway_server.models import User
from gateway_server.options import Integer, Options
from tests.rigs.certificates import self_signed
from tests.rigs.simulated_backend import SimulatedBackend
from tests.rigs.simulation import ADMIN, basic, bearer
from tests.rigs.waiting import eventually


class Header(Authenticator):
    schemes = ("Name",)

    async def authenticate(self, request):
        if not (name := request.headers.get("Authorization", "").removeprefix("Name ")):
            raise unauthorized("Name")
        return User(name)


class WithRoute(Header):
    async def setup(self, app):
        app.router.add_get("/mine", self.authenticate)


class WithHook(Header):
    async def setup(self, app):
        app.on_startup.append(self.setup)


class Unreachable(SimulatedBackend):
    async def setup(self, context):
        raise PermanentError("Nobody answers.")


async def reload(sim):
    [replica] = (await sim.client(ADMIN).reload_config())["replicas"]
    return replica


def set_backends(sim, **backends):
    sim.config.DaskGateway.pop("backend_class", None)
    sim.config.DaskGateway.backends = {"simulated": SimulatedBackend, **backends}


async def test_a_raised_quota_serves_the_line_and_nothing_is_disturbed(simulation):
    simulation.config.Quotas.user = {"cores": 2}
    sim = await simulation.start()
    name = await sim.running(workers=1)
    before = sim.registry.clusters.cached[name]
    await sim.submit("waits", cluster=False)
    path = f"/api/v2/clusters/{name}?after={before.revision}&wait=60"
    watching = asyncio.create_task(sim.call("GET", path))
    with pytest.raises(QuotaError):
        await sim.client().submit()
    sim.config.Quotas.user = {"cores": 4}
    assert (await reload(sim))["changed"] == ["c.Quotas.user"]
    await sim.driver("waits")
    assert sim.registry.clusters.cached[name] is before and not watching.done()
    await sim.client().scale_cluster(name, 2)
    assert (await watching).status == 200
    await sim.has_workers(name, 2)
    assert set(sim.world.starts.values()) == {1}


async def test_options_and_caps_hold_for_new_clusters(sim):
    sim.config.Backend.cluster_options = Options(
        Integer("size", 1), handler=lambda chosen: {"worker_cores": 2 * chosen.size}
    )
    sim.config.ClusterConfig.cluster_max_workers = 1
    changed = ["c.Backend.cluster_options", "c.ClusterConfig.cluster_max_workers"]
    assert (await reload(sim))["changed"] == changed
    [group] = (await sim.report(await sim.create(options={"size": 3})))["groups"]
    assert (group["cores"], group["limit"]) == (6, 1)
    assert (await reload(sim))["changed"] == []


async def test_passwords_logins_and_admins_change_and_the_audit_trail_has_no_value(sim):
    token = (await sim.call("POST", "/api/v2/tokens", {})).json["token"]
    c, as_nina = sim.config, {"user": None, "headers": {"Authorization": "Name nina"}}
    c.SimpleAuthenticator.update(password="new secret", allow_impersonation=True)
    c.DaskGateway.authenticators = ["simple", Header]
    await reload(sim)
    assert (await sim.call("GET", "/api/v2/user")).status == 401
    assert (await sim.call("GET", "/api/v2/user", user=None, headers=bearer(token))).status == 401
    assert (await sim.call("GET", "/api/v2/user", headers=basic("al", "new secret"))).status == 200
    for admins in (["nina"], []):
        c.Header.admin_users = admins
        await reload(sim)
        assert (await sim.call("GET", "/api/v2/user", **as_nina)).json["admin"] == bool(admins)
    first, *_ = (one for one in await sim.client(ADMIN).audit() if one.action == "reloaded")
    assert first.actor == ADMIN
    assert "c.SimpleAuthenticator.password" in first.message and "secret" not in first.message


async def test_a_backend_is_added_drained_and_reopened(sim):
    old = await sim.running(workers=1)
    set_backends(sim, more=SimulatedBackend)
    assert (await reload(sim))["needs_restart"] == []
    added = await sim.running(workers=1, options={"backend": "more"})
    set_backends(sim, more={"backend_class": SimulatedBackend, "drained": "New disks."})
    await reload(sim)
    with pytest.raises(QuotaError, match="New disks"):
        await sim.client().submit(backend="more")
    await sim.call("PUT", "/api/v2/backends/simulated/drain", {}, user=ADMIN)
    set_backends(sim, more=SimulatedBackend)
    await reload(sim)
    assert list(sim.registry.drains) == ["simulated"]
    sim.config.Quotas.backends = {"more": {"workers": 2}}
    sim.config.Costs.prices = {"more": {"core": 50}}
    await reload(sim)
    set_backends(sim)
    sim.config.Quotas.backends, sim.config.Costs.prices = {}, {}
    [removal] = (await reload(sim))["needs_restart"]
    assert removal.startswith("the removal of the backend more")
    assert await sim.client().get_price(backend="more") == 50
    with pytest.warns(GatewayWarning, match="Using 2 workers instead of 3"):
        await sim.client().scale_cluster(added, 3)
    await sim.has_workers(added, 2)
    await sim.has_workers(old, 1)


async def test_a_backend_that_comes_back_takes_up_its_clusters(simulation):
    set_backends(simulation, more=SimulatedBackend)
    sim = await simulation.start()
    name = await sim.running(workers=1, options={"backend": "more"})
    set_backends(sim)
    await sim.restart()
    set_backends(sim, more=SimulatedBackend)
    await reload(sim)
    await sim.client().stop_cluster(name)
    await sim.reaches(name, "stopped")
    assert sim.world.processes == {}


async def test_what_needs_a_restart_is_named_each_time_and_stays_as_it_was(sim):
    sim.config.Proxy.prefix = "/other"
    sim.config.Backend.parallelism = 3
    sim.config.DaskGateway.update(max_job_files_size=1, max_secrets=0)
    for changed in (["c.DaskGateway.max_secrets"], []):
        replica = await reload(sim)
        assert replica["changed"] == changed
        assert replica["needs_restart"] == [
            "c.Backend.parallelism",
            "c.DaskGateway.max_job_files_size",
            "c.Proxy.prefix",
        ]
    await sim.submit("sum", files={"a.txt": "aGVsbG8="})
    with pytest.raises(QuotaError):
        await sim.client().set_secret("KEY", "x")


@pytest.mark.parametrize(
    ("section", "settings", "words"),
    [
        ("Quotas", {"usr": {}}, "There is no setting c.Quotas.usr"),
        ("Proxy", {"address": "nowhere"}, "takes 'host:port'"),
        ("DaskGateway", {"authenticators": ["simple", WithRoute]}, "needs a restart"),
        ("DaskGateway", {"authenticators": ["simple", WithHook]}, "needs a restart"),
        (
            "DaskGateway",
            {"backends": {"simulated": SimulatedBackend, "far": Unreachable}},
            "The backend 'far' cannot start. Nobody answers.",
        ),
    ],
)
async def test_a_bad_config_changes_nothing_and_says_why(sim, section, settings, words):
    set_backends(sim)
    sim.config.SimpleAuthenticator.update(allow_impersonation=True, allowed_users=["nobody"])
    sim.config.Quotas.user = {"clusters": 0}
    sim.config[section].update(settings)
    with pytest.raises(GatewayRequestError, match=f"Nothing was changed.*{words}"):
        await reload(sim)
    await sim.running()
    [replica] = (await sim.call("GET", "/api/v2/config", user=ADMIN)).json["replicas"]
    assert words in replica["problem"]
    assert "reload_refused" in [one.action for one in await sim.client(ADMIN).audit()]
    with pytest.raises(GatewayAuthError):
        await sim.client().reload_config()


async def test_a_heartbeat_that_is_under_way_does_not_hide_a_reloads_outcome(sim, monkeypatch):
    replicas, renew = sim.registry.replicas, sim.registry.replicas._renew

    def renew_and_amend(connection):
        membership = renew(connection)
        replicas.amend(host="amended")
        return membership

    monkeypatch.setattr(replicas, "_renew", renew_and_amend)
    await replicas.heartbeat()
    assert replicas.alive[replicas.own_name].host == "amended"


async def test_a_renewed_certificate_is_noticed_and_old_connections_go_on(simulation, tmp_path):
    (tls := tmp_path / "tls").mkdir()
    certificate, key = self_signed(tls, "127.0.0.1")
    simulation.config.Proxy.update(tls_cert=certificate, tls_key=key)
    simulation.config.DaskGateway.reload_on_change = [str(tls)]
    sim = await simulation.start()

    async def connect():
        context = ssl.create_default_context(cafile=certificate)
        return await asyncio.open_connection("127.0.0.1", sim.port, ssl=context)

    async def changed():
        return (await sim.call("GET", "/api/v2/config", user=ADMIN)).json["replicas"][0]["changed"]

    reader, old = await connect()
    self_signed(tls, "127.0.0.1")
    assert await eventually(changed) == ["c.Proxy.tls_cert", "c.Proxy.tls_key"]
    _, new = await connect()
    old.write(b"GET /api/version HTTP/1.1\r\nHost: x\r\n\r\n")
    assert b"200" in await reader.readline()
    old.close()
    new.close()


CODE = """
    from gateway_server.auth import SimpleAuthenticator
    from gateway_server.options import Options, Select

    SIZES = {"small": 1, "large": 4}

    def cores(name):
        return SIZES[name] * 2

    def handler(chosen):
        return {"worker_cores": cores(chosen.size)}

    class Rule:
        def __init__(self, level):
            self.level = level

    class Site(SimpleAuthenticator):
        _KEYS = {"k1": "nina"}
        rule = Rule(10)

        @staticmethod
        def is_banned(name):
            return name == "eve"

        @property
        def realm(self):
            return "here"

        async def authenticate(self, request):
            return await super().authenticate(request)

    c.Backend.cluster_options = Options(Select("size", ["small", "large"]), handler=handler)
    c.DaskGateway.authenticator_class = Site
"""


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("SIZES =", "# A remark.\n\nSIZES =", []),
        ('"large": 4', '"large": 8', ["Backend.cluster_options"]),
        ("* 2", "* 3", ["Backend.cluster_options"]),
        ('"small", "large"', '"large", "small"', ["Backend.cluster_options"]),
        ("(request)\n", "(request) or None\n", ["DaskGateway.authenticator_class"]),
        *(
            (old, "'x'", ["DaskGateway.authenticator_class"])
            for old in ('"k1"', "10", '"eve"', '"here"')
        ),
    ],
)
def test_code_in_the_file_counts_as_changed_only_if_it_does_otherwise(tmp_path, old, new, changed):
    def digests(text):
        (tmp_path / "config.py").write_text(text)
        return load_site(tmp_path / "config.py").digests

    before, after = digests(text := textwrap.dedent(CODE)), digests(text.replace(old, new))
    assert [name for name in before if before[name] != after[name]] == changed


def test_a_class_that_has_changed_its_own_data_is_still_the_same(tmp_path):
    (tmp_path / "config.py").write_text(textwrap.dedent(CODE))
    running = load_site(tmp_path / "config.py")
    running.authenticators["site"]._KEYS["cached"] = "omar"
    site = reloaded(running, load_site(tmp_path / "config.py")).site
    assert site.authenticators["site"] is running.authenticators["site"]
