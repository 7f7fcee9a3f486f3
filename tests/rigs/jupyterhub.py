"""A real JupyterHub on loopback, which starts the gateway as one of its services."""

import json
import os
import signal
import subprocess
import sys
import urllib.request

from .gateway_process import BIN
from .waiting import free_port, is_listening, until

ACCESS = "access:services!service=gateway"
_SETUP_TOKEN = "token-of-the-rig"
# In place of a notebook server: it shows the token that the hub gave it, and answers requests.
_NOTEBOOK = """
import http.server, os, pathlib, sys, urllib.parse
pathlib.Path(sys.argv[1]).write_text(os.environ["JUPYTERHUB_API_TOKEN"])
port = urllib.parse.urlsplit(os.environ["JUPYTERHUB_SERVICE_URL"]).port
http.server.HTTPServer(("127.0.0.1", port), http.server.SimpleHTTPRequestHandler).serve_forever()
"""


class Hub:
    """The group `research` (alice) may use the gateway. `ada` is an admin, and bob is neither."""

    def __init__(self, directory):
        self.directory = directory
        self._ports = proxy, proxy_api, hub, gateway = [free_port() for _ in range(4)]
        self.url, self._api = f"http://127.0.0.1:{proxy}", f"http://127.0.0.1:{hub}/hub/api"
        self.gateway_url = f"{self.url}/services/gateway"
        self.direct_address = f"127.0.0.1:{gateway}"
        (directory / "gateway.py").write_text(f"""
c.Proxy.address = {self.direct_address!r}
c.Proxy.prefix = "/services/gateway"
c.DaskGateway.state_directory = "state"
c.DaskGateway.stop_clusters_on_shutdown = True
c.DaskGateway.authenticator_class = "dask_gateway_server.auth.JupyterHubAuthenticator"
c.JupyterHubAuthenticator.cache_max_age = 0
""")
        (directory / "jupyterhub_config.py").write_text(f"""
c.JupyterHub.bind_url = {self.url!r}
c.JupyterHub.hub_bind_url = "http://127.0.0.1:{hub}"
c.ConfigurableHTTPProxy.api_url = "http://127.0.0.1:{proxy_api}"
c.JupyterHub.authenticator_class = "dummy"
c.JupyterHub.spawner_class = "simple"
c.SimpleLocalProcessSpawner.home_dir_template = {str(directory / "homes/{username}")!r}
c.Spawner.cmd = {[sys.executable, "-c", _NOTEBOOK, str(directory / "notebook-token")]!r}
c.Spawner.server_token_scopes = [{ACCESS!r}, "access:servers!server", "users:activity!user"]
c.Authenticator.allowed_users = {{"alice", "bob"}}
c.Authenticator.admin_users = {{"ada"}}
c.JupyterHub.load_groups = {{"research": {{"users": ["alice"]}}}}
c.JupyterHub.services = [
    {{"name": "rig", "api_token": {_SETUP_TOKEN!r}}},
    {{
        "name": "gateway",
        "url": "http://{self.direct_address}",
        "command": ["gateway-server", "-f", "gateway.py"],
        "oauth_no_confirm": True,
    }},
]
c.JupyterHub.load_roles = [
    {{"name": "admin", "services": ["rig"]}},
    {{"name": "gateway", "scopes": [{ACCESS!r}], "groups": ["research"]}},
]
""")

    def __enter__(self):
        # Debian's packages for the proxy, in case Node.js is not Debian's.
        environment = os.environ | {
            "PATH": f"{BIN}:{os.environ['PATH']}",
            "NODE_PATH": "/usr/share/nodejs",
        }
        with (log := self.directory / "hub.log").open("w") as file:
            self._hub = subprocess.Popen(
                [BIN / "jupyterhub"], cwd=self.directory, env=environment, stdout=file, stderr=file
            )
        until(lambda: "is now running" in log.read_text() or self._hub.poll() is not None, 120)
        assert self._hub.poll() is None, log.read_text()
        until(lambda: all(map(is_listening, self._ports)))
        return self

    def __exit__(self, *exception):
        self._hub.send_signal(signal.SIGTERM)
        self._hub.wait(60)
        until(lambda: not any(map(is_listening, self._ports)))

    @property
    def service_token(self):
        return _SETUP_TOKEN

    def token(self, user, **details):
        return self.call("POST", f"/users/{user}/tokens", details)

    def notebook_token(self, user):
        """Start the user's server, which ends with the hub."""
        self.call("POST", f"/users/{user}/server", {})
        until(lambda: self.call("GET", f"/users/{user}")["server"])
        return (self.directory / "notebook-token").read_text()

    def call(self, method, path, body=None, token=_SETUP_TOKEN):
        data, headers = json.dumps(body).encode(), {"Authorization": f"token {token}"}
        request = urllib.request.Request(self._api + path, data, headers, method=method)
        with urllib.request.urlopen(request) as reply:
            return json.loads(reply.read() or "null")
