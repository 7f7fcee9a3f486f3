"""A private PostgreSQL server, from the machine's own installation."""

import contextlib
import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psutil

from .waiting import free_port, until


class Postgres:
    def __init__(self, host="127.0.0.1"):
        found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
        assert found[-1], "These tests need a PostgreSQL server's programs."
        self.bin, self.host, self.port = Path(found[-1]).parent, host, free_port()
        self._reused = None
        # The server refuses to run as root.
        self._account = {"user": "postgres", "cwd": "/"} if os.geteuid() == 0 else {}

    def __enter__(self):
        self._directory = tempfile.TemporaryDirectory(prefix="postgres-rig-")
        self.data = Path(self._directory.name)
        if self._account:
            shutil.chown(self.data, "postgres")
        self._run(
            "initdb",
            "--no-sync",
            "--encoding=UTF8",
            "--locale=C",
            "-U",
            "postgres",
            "-A",
            "trust",
            self.data,
        )
        (self.data / "pg_hba.conf").write_text("local all all trust\nhost all all all password\n")
        self.start()
        self.sql("CREATE ROLE gateway LOGIN PASSWORD 'p@ss/word'")
        return self

    def __exit__(self, *exception):
        self.stop()
        self._directory.cleanup()

    def start(self):
        command = [
            self.bin / "postgres",
            "-F",  # No fsync: tests kill its processes, never the machine.
            "-D",
            self.data,
            "-k",
            self.data,
            "-h",
            self.host,
            "-p",
            str(self.port),
        ]
        self._server = subprocess.Popen(command, stderr=subprocess.DEVNULL, **self._account)
        ready = [self.bin / "pg_isready", "-q", "-h", self.data, "-p", str(self.port)]
        until(lambda: subprocess.run(ready).returncode == 0)

    def stop(self):
        self._server.send_signal(signal.SIGINT)
        self._server.wait()

    def kill(self):
        server = psutil.Process(self._server.pid)
        server.suspend()  # So that it starts no child in between.
        children = server.children(recursive=True)
        for child in children:
            with contextlib.suppress(psutil.Error):
                child.kill()
        self._server.kill()
        self._server.wait()
        psutil.wait_procs(children, 10)

    def new_database(self, name=None):
        name = name or f"test_{secrets.token_hex(4)}"
        self.sql(f"CREATE DATABASE {name} OWNER gateway")
        return f"postgresql://gateway:p%40ss%2Fword@{self.host}:{self.port}/{name}?sslmode=disable"

    def emptied_database(self):
        """Always the same one, which is much quicker than a new one."""
        self._reused = self._reused or self.new_database("reused")
        emptying = "DROP SCHEMA public CASCADE; CREATE SCHEMA public AUTHORIZATION gateway"
        self.sql(f"SET client_min_messages = warning; {emptying}", "reused")
        return self._reused

    def sql(self, statement, database="postgres"):
        return self._run(
            "psql",
            "-h",
            self.data,
            "-p",
            str(self.port),
            "-U",
            "postgres",
            "-Atc",
            statement,
            database,
        )

    def _run(self, program, *words):
        return subprocess.check_output([self.bin / program, *words], text=True, **self._account)
