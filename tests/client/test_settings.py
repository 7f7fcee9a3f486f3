import json

import dask
import pytest

from gateway_client import BasicAuth, Gateway, GatewayRequestError, JupyterHubAuth
from gateway_client._settings.resolution import default_options, resolve


@pytest.mark.parametrize(
    ("address", "proxy_address", "expected"),
    [
        ("https://gw.example/prefix/", None, "gateway://gw.example:443"),
        (" HTTP://GW.example:81 ", None, "gateway://gw.example:81"),
        ("localhost:8000", 8786, "gateway://localhost:8786"),
        ("http://gw.example", "8786", "gateway://gw.example:8786"),
        ("http://gw.example", "tcp://other.example:1/x", "gateway://other.example:1"),
        ("http://[::1]:8000", None, "gateway://[::1]:8000"),
    ],
)
def test_where_scheduler_traffic_goes(address, proxy_address, expected):
    assert Gateway(address, proxy_address).proxy_address == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "No gateway address is set"),
        ({"address": "gw.example"}, "must start with https:// or http://"),
        ({"address": "http://gw.example:port"}, "is not an address"),
        ({"address": "http://me:secret@gw.example"}, "Give credentials with auth="),
        ({"address": "http://gw.example", "auth": "basci"}, "auth takes basic, jupyterhub"),
        ({"address": "http://gw.example", "auth": ("me", "pw")}, "not a tuple"),
        ({"address": "http://gw.example", "timeout": "soon"}, "timeout takes seconds"),
        ({"address": "http://gw.example", "ca_file": "missing.pem"}, "Cannot read certificates"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(GatewayRequestError, match=message):
        Gateway(**arguments)


def test_dask_gateways_settings_are_read_and_expanded(monkeypatch):
    monkeypatch.setenv("WHO", "carol")
    environment = {
        "DASK_GATEWAY__ADDRESS": "http://gw.example/{WHO}",
        "DASK_GATEWAY__PUBLIC_ADDRESS": "/services/gateway/",
        "DASK_GATEWAY__PROXY_ADDRESS": "8786",
        "DASK_GATEWAY__AUTH__KWARGS__USERNAME": "{WHO}",
        "DASK_GATEWAY__AUTH__KWARGS__PASSWORD": "1.50",
        "DASK_GATEWAY__CLUSTER__OPTIONS__WORKER_CORES": "2",
        "DASK_GATEWAY__HTTP_CLIENT__TIMEOUT": "2 minutes",
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    with dask.config.set(dask.config.collect_env(environment)):
        settings = resolve()
        assert default_options() == {"worker_cores": 2}
    assert (settings.address, settings.public_address) == (
        "http://gw.example/carol",
        "/services/gateway",
    )
    assert settings.proxy_address == "gateway://gw.example:8786"
    assert (settings.auth.username, settings.auth.password, settings.timeout) == (
        "carol",
        "1.50",
        120,
    )


def test_auth_types(monkeypatch):
    monkeypatch.setenv("JUPYTERHUB_API_TOKEN", "t")
    with dask.config.set({"gateway.auth.type": "JupyterHub"}):
        assert isinstance(Gateway("http://gw.example").auth, JupyterHubAuth)
    assert isinstance(Gateway("http://gw.example", auth="gateway_client.BasicAuth").auth, BasicAuth)


def test_an_unset_variable_is_named():
    with (
        dask.config.set({"gateway.address": "{UNSET_HOST}"}),
        pytest.raises(ValueError, match="UNSET_HOST"),
    ):
        Gateway()


def test_the_local_password_goes_to_the_local_gateway_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("CLUSTER_GATEWAY_STATE_DIR", str(tmp_path))
    announced = {"address": "http://127.0.0.1:8123", "password": "local", "ca_file": None}
    (tmp_path / "connection.json").write_text(json.dumps(announced))
    assert (Gateway().address, Gateway().auth.password) == ("http://127.0.0.1:8123", "local")
    assert Gateway("localhost:8123", auth=BasicAuth("bob")).auth.password == "local"
    assert Gateway(auth=BasicAuth("bob", "own")).auth.password == "own"
    assert Gateway("http://127.0.0.1:8124").auth.password == ""
    assert Gateway("http://gw.example:8123").auth.password == ""


def test_proxy_variables(monkeypatch):
    monkeypatch.setenv("https_proxy", "proxy.example:3128")
    monkeypatch.setenv("no_proxy", "inside.example")
    assert resolve("https://gw.example").http_proxy == "http://proxy.example:3128"
    assert resolve("https://gw.inside.example").http_proxy is None
    assert resolve("https://localhost").http_proxy is None
    with dask.config.set({"gateway.http-client.proxy": False}):
        assert resolve("https://gw.example").http_proxy is None
