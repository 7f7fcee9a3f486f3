"""A real SMTP server and an HTTP receiver of webhooks."""

import base64
import contextlib
import email
import email.policy
import hmac
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller

from .waiting import free_port


class MailServer:
    """`refusals` has the server's reply to each recipient that it does not take."""

    def __init__(self, host="127.0.0.1", **settings):
        self.host, self.port, self.mails, self.refusals = host, free_port(), [], {}
        self._settings, self._controller = settings, None

    def start(self):
        self._controller = Controller(
            self, self.host, self.port, ready_timeout=60, **self._settings
        )
        self._controller.start()
        return self

    def close(self):
        if self._controller:
            self._controller.stop()

    def settings(self):
        return {
            "smtp_host": self.host,
            "smtp_port": self.port,
            "smtp_security": "none",
            "sender": "Gateway <gateway@example.org>",
            "allowed_mail": ["example.org"],
        }

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address not in self.refusals:
            envelope.rcpt_tos.append(address)
        return self.refusals.get(address, "250 OK")

    async def handle_DATA(self, server, session, envelope):
        self.mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"


class Post:
    def __init__(self, path, headers, body):
        self.path, self.headers, self.body, self.json = path, headers, body, json.loads(body)

    def is_signed_with(self, key):
        signed = f"{self.headers['webhook-id']}.{self.headers['webhook-timestamp']}.".encode()
        digest = hmac.digest(base64.b64decode(key[len("whsec_") :]), signed + self.body, "sha256")
        return self.headers["webhook-signature"] == f"v1,{base64.b64encode(digest).decode()}"


class Receiver:
    """`answers` has, by path, a status, a URL to redirect to, or "hang". Other paths get 200."""

    def __init__(self):
        self.posts, self.answers, self._closed = [], {}, threading.Event()
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                answer = receiver.answers.get(self.path, 200)
                body = self.rfile.read(int(self.headers["Content-Length"]))
                receiver.posts.append(Post(self.path, self.headers, body))
                if answer == "hang":
                    receiver._closed.wait()
                    return
                with contextlib.suppress(OSError):
                    self.send_response(307 if isinstance(answer, str) else answer)
                    self.send_header("Location", str(answer))
                    self.end_headers()

            def log_message(self, *arguments):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.port = self._server.server_port
        self.url = f"http://127.0.0.1:{self.port}"
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    def at(self, path):
        return [post for post in self.posts if post.path == path]

    def close(self):
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()
