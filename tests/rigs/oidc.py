"""An OpenID Connect provider that others wrote, oidc-provider-mock, on loopback."""

import json
import subprocess
import urllib.parse
import urllib.request

from .gateway_process import BIN
from .waiting import free_port, is_listening, until


class _StayPut(urllib.request.HTTPErrorProcessor):
    def http_response(self, request, response):
        return response


class Provider:
    """It makes a new signing key at each start."""

    def __init__(self, *arguments):
        self.port, self._arguments = free_port(), arguments
        self.url = f"http://localhost:{self.port}"

    def __enter__(self):
        command = [BIN / "oidc-provider-mock", "--host", "127.0.0.1", "--port", str(self.port)]
        self._server = subprocess.Popen([*command, *self._arguments], stderr=subprocess.DEVNULL)
        until(lambda: is_listening(self.port))
        return self

    def __exit__(self, *exception):
        self._server.kill()
        self._server.wait()

    def add_user(self, subject, **claims):
        self._send("PUT", f"/users/{subject}", json.dumps(claims), "application/json")

    def token(self, subject, audience="gateway", **claims):
        """An ID token, by way of a real authorization."""
        self.add_user(subject, **claims)
        client = {"client_id": audience, "redirect_uri": "http://localhost/unused"}
        query = client | {"response_type": "code", "scope": "openid profile email phone"}
        location = self.authorize(f"/oauth2/authorize?{urllib.parse.urlencode(query)}", subject)
        [code] = urllib.parse.parse_qs(location.partition("?")[2])["code"]
        grant = client | {"grant_type": "authorization_code", "code": code, "client_secret": "x"}
        return json.load(self._send("POST", "/oauth2/token", urllib.parse.urlencode(grant)))[
            "id_token"
        ]

    def authorize(self, path, subject):
        """Fill in the login page at `path`. Returns where the browser is sent next."""
        return self._send("POST", path, f"sub={subject}").headers["Location"]

    def _send(self, method, path, body, kind="application/x-www-form-urlencoded"):
        request = urllib.request.Request(
            self.url + path, body.encode(), {"Content-Type": kind}, method=method
        )
        return urllib.request.build_opener(_StayPut).open(request)
