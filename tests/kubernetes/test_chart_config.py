"""The config that the chart's values come to: the login, and `extraConfig`."""

import traceback

import pytest

from gateway_server._config.reloading import RELOADED_OF_BACKENDS, RELOADED_OF_GATEWAY
from gateway_server._errors import StartupError
from tests.rigs.kubernetes.access import CHART, run
from tests.rigs.kubernetes.chart import load_site, of_kind, render

HUBS_SECRET = {"hub": {"hub.services.dask-gateway.apiToken": "the hub's"}}
HUB_IN_PYTHON = """
c.DaskGateway.authenticator_class = "jupyterhub"
c.JupyterHubAuthenticator.jupyterhub_api_url = "http://hub.example.org/hub/api"
"""


@pytest.fixture
def load(tmp_path):
    return lambda **gateway: load_site(render({"gateway": gateway}), tmp_path, HUBS_SECRET)


def test_a_hub_in_the_same_namespace_needs_only_its_type(tmp_path):
    objects = render({"gateway": {"auth": {"type": "jupyterhub"}}})
    [hub] = load_site(objects, tmp_path, HUBS_SECRET).authenticators.values()
    assert hub.jupyterhub_api_url == "http://hub:8081/hub/api"
    assert hub.jupyterhub_api_token == "the hub's"
    labels = of_kind(objects, "Deployment")["spec"]["template"]["metadata"]["labels"]
    assert labels["hub.jupyter.org/network-access-hub"] == "true"


def test_the_admins_own_variable_replaces_the_hubs_secret(tmp_path):
    own = [{"name": "JUPYTERHUB_API_TOKEN", "value": "own"}]
    objects = render({"gateway": {"auth": {"type": "jupyterhub"}, "env": own}})
    assert load_site(objects, tmp_path).authenticators["jupyterhub"].jupyterhub_api_token == "own"


def test_a_hub_elsewhere(load):
    given = {"apiUrl": "https://hub.example.org/api", "apiToken": "t", "jupyterhubServiceName": "g"}
    [hub] = load(auth={"type": "jupyterhub", "jupyterhub": given}).authenticators.values()
    found = [hub.jupyterhub_api_url, hub.jupyterhub_api_token, hub.jupyterhub_service_name]
    assert found == list(given.values()) and hub.use_service_access_scopes


def test_a_class_of_ones_own_gets_its_settings(load):
    own = {"class": "gateway_server.auth.OIDCAuthenticator"}
    own["config"] = {"issuer": "https://id.example.org", "client_id": "g", "admin_users": ["ann"]}
    site = load(auth={"type": "custom", "custom": own})
    assert [one.admin_users for one in site.authenticators.values()] == [["ann"]]
    assert site.shared_password is None


def test_kerberos_reads_the_keytab_that_is_named(load):
    # With gssapi or without it, the start is refused in the name of Kerberos.
    with pytest.raises(StartupError, match=r"/etc/no\.keytab|\[kerberos\]"):
        load(auth={"type": "kerberos", "kerberos": {"keytab": "/etc/no.keytab"}})


@pytest.mark.parametrize(
    ("gateway", "warns"),
    [
        ({}, True),
        ({"auth": None}, True),
        ({"extraConfig": "# c.DaskGateway.authenticator_class = 'oidc'"}, True),
        ({"auth": {"type": "simple"}}, False),
        ({"password": "given"}, False),
        ({"auth": {"simple": {"password": "given"}}}, False),
    ],
)
def test_a_shared_password_that_nobody_chose_is_not_silent(load, capsys, gateway, warns):
    password = load(**gateway).shared_password.password
    assert password == "given" if "given" in str(gateway) else len(password) == 32
    assert ("choose no login" in capsys.readouterr().err) == warns
    command = ["helm", "install", "test", CHART, "--dry-run=client", "-f", "-"]
    notes = run(*command, stdin={"gateway": gateway}).rpartition("NOTES:")[2]
    assert ("choose no login" in notes) == warns


@pytest.mark.parametrize(
    "login", [{"auth": {"type": "jupyterhub"}}, {"extraConfig": HUB_IN_PYTHON}]
)
def test_an_upgrade_cannot_lose_the_login(namespace, login):
    def apply(**gateway):
        command = ["helm", "-n", namespace.name, "upgrade", "--install", "test", CHART, "-f", "-"]
        unbound = {"volume": {"existingClaim": "none"}}
        return run(*command, stdin={"replicas": 0, "database": unbound, "gateway": gateway})

    assert "password" not in apply(**login).lower()
    for lost in ({}, {"password": "left over"}):
        with pytest.raises(AssertionError, match="This release has a login"):
            apply(**lost)
    assert "PASSWORD" in apply(auth={"type": "simple"})


@pytest.mark.parametrize(
    ("extra", "words"),
    [
        ("a = 1\nmissing", "gateway.extraConfig, line 2: NameError"),
        ({"a": "\n" * 9, "b": "b = 1\nmissing"}, "gateway.extraConfig.b, line 2: NameError"),
        (
            {"a": "\n" * 9, "my b": "b = 1\nb = = 2"},
            "gateway.extraConfig.my b, line 2: SyntaxError",
        ),
        ({"a": "def f():\n    int('x')", "b": "f()"}, "gateway.extraConfig.a, line 2: ValueError"),
        ({"a": "\n\njson.loads('{')"}, "gateway.extraConfig.a, line 3: JSONDecodeError"),
        ({"a": "import dask_gateway_server.app"}, "extraConfig.a, line 1: .* no counterpart"),
    ],
)
def test_an_error_names_its_block_and_its_own_line(load, extra, words):
    with pytest.raises(StartupError, match=words):
        load(extraConfig=extra)


def test_a_bad_setting_names_its_block_and_line_unless_it_is_among_the_values(tmp_path):
    blocks = {"a": "\n" * 9, "b": "b = 1\nc.Proxy.prefx = '/'"}
    values = {"gateway": {"extraConfig": blocks}, "clusterConfig": {"imag": "x"}}
    with pytest.raises(StartupError) as raised:
        load_site(render(values), tmp_path)
    assert sorted(str(raised.value).splitlines()) == [
        "There is no setting c.KubeClusterConfig.imag. Did you mean 'image'?",
        "gateway.extraConfig.b, line 2: There is no setting c.Proxy.prefx. Did you mean 'prefix'?",
    ]
    blocks["b"] = "b = 1\nc.KubeClusterConfig.worker_memory = 'plenty'"
    values["clusterConfig"] = {"worker_memory": "1 GiB"}
    with pytest.raises(StartupError, match=r"^gateway\.extraConfig\.b, line 2: worker_memory"):
        load_site(render(values), tmp_path)


def test_blocks_share_their_names_and_a_later_traceback_shows_their_text(load):
    blocks = {
        "2": "c.Backend.cluster_options = offer",
        "10": "def offer(user):\n    return 1 / 0",
        "deleted": None,
    }
    with pytest.raises(ZeroDivisionError) as raised:
        load(extraConfig=blocks).backends["kubernetes"].backend.cluster_options(None)
    last = traceback.extract_tb(raised.tb)[-1]
    assert (last.filename, last.lineno, last.line) == ("gateway.extraConfig.10", 2, "return 1 / 0")


@pytest.mark.parametrize(
    ("values", "is_reloaded"),
    [
        ({"clusterConfig": {"image": "other", "worker_memory": "9 GiB"}}, True),
        ({"backend": {"allowed_groups": ["ml"], "drained": True}}, True),
        ({"gateway": {"auth": {"type": "simple"}}}, True),
        ({"gateway": {"extraConfig": "c.Costs.update(user_budget=5)\nimport abc\nabc.ABC"}}, True),
        ({"gateway": {"extraConfig": "c.Quotas.user = {}\nc.Proxy.max_headers = 99"}}, False),
        ({"gateway": {"extraConfig": "c['Proxy'].max_headers = 99"}}, False),
        ({"gateway": {"extraConfig": "import mine\nmine.configure(c)"}}, False),
        ({"gateway": {"extraConfig": "c.DaskGateway.max_secrets_age = 1"}}, False),
        ({"gateway": {"password": "other"}}, False),
        ({"backend": {"parallelism": 3}}, False),
    ],
)
def test_only_what_cannot_be_reloaded_replaces_the_pod(values, is_reloaded):
    assert (pod_of(values) == pod_of({})) == is_reloaded


def test_a_name_that_another_block_may_use_for_a_fixed_setting_replaces_the_pod():
    def pod(number, use):
        return pod_of({"gateway": {"extraConfig": {"a": f"N = {number}", "b": f"{use} = N"}}})

    assert pod(98, "c.Proxy.max_headers") != pod(99, "c.Proxy.max_headers")
    assert pod(98, "c.Costs.user_budget") == pod(99, "c.Costs.user_budget")


def test_the_chart_knows_all_that_the_gateway_reloads():
    lines = [f"c.DaskGateway.{name} = 1" for name in RELOADED_OF_GATEWAY]
    lines += [f"c.KubeBackend.{name} = 1" for name in RELOADED_OF_BACKENDS]
    assert pod_of({"gateway": {"extraConfig": "\n".join(lines)}}) == pod_of({})


def pod_of(values):
    return of_kind(render(values), "Deployment")["spec"]["template"]
