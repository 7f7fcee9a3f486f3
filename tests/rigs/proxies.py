"""Real nginx and tinyproxy, privately and on loopback."""

import contextlib
import os
import re
import shutil
import socket
import subprocess
from pathlib import Path
from types import SimpleNamespace

from .certificates import self_signed
from .waiting import free_port, until

SAMPLE = Path(__file__).parents[2] / "config/nginx.conf"


@contextlib.contextmanager
def nginx(directory, gateways, *, edit=lambda text: text, host="localhost"):
    """The sample config, in front of these gateways. It yields `url` and `ca_file`."""
    (directory := directory / "nginx").mkdir()
    certificate, _ = self_signed(directory, host)
    port = free_port()
    upstream = "".join(f"server 127.0.0.1:{g.port} fail_timeout=2s;\n" for g in gateways)
    site = re.sub(r"( +server 127.*\n)+", upstream, SAMPLE.read_text())
    site = site.replace("listen 443", f"listen 127.0.0.1:{port}")
    site = site.replace("/etc/cluster-gateway", str(directory))
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    paths = "".join(f"{kind}_temp_path {directory}/{kind};\n" for kind in kinds)
    (directory / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {directory}/pid; events {{}}\n"
        f"http {{ {paths} {edit(site)} }}"
    )
    with _serving(port, "nginx", "-e", directory / "log", "-c", directory / "nginx.conf"):
        yield SimpleNamespace(url=f"https://{host}:{port}", ca_file=certificate)


@contextlib.contextmanager
def forward_proxy(directory):
    """It wants a password. It yields `url` and `log`."""
    port, log = free_port(), directory / "tinyproxy.log"
    (directory / "tinyproxy.conf").write_text(
        f'Listen 127.0.0.1\nPort {port}\nTimeout 600\nBasicAuth me secret\nLogFile "{log}"\n'
    )
    with _serving(port, "tinyproxy", "-d", "-c", directory / "tinyproxy.conf"):
        yield SimpleNamespace(url=f"http://me:secret@127.0.0.1:{port}", log=log)


@contextlib.contextmanager
def _serving(port, program, *arguments):
    def is_listening():
        assert server.poll() is None, f"{program} did not start."
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    path = shutil.which(program, path=f"{os.environ['PATH']}:/usr/sbin")
    assert path, f"These tests need {program}."
    with subprocess.Popen([path, *arguments]) as server:
        try:
            until(is_listening)
            yield
        finally:
            server.kill()
