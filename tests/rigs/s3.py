"""A real S3 server on loopback: rclone's, which keeps each bucket as a directory."""

import shutil
import subprocess
from pathlib import Path

from .waiting import free_port, is_listening, until

_RCLONE = Path(__file__).parents[2] / ".cache/s3/bin/rclone"
_KEY, _SECRET = "gateway", "a-secret-for-tests"


class S3Server:
    def __init__(self, directory):
        self._directory, self.port = directory, free_port()
        self.bucket = directory / "buckets/team"
        self.bucket.mkdir(parents=True)
        self._process = None

    @property
    def settings(self):
        """For `c.BlobStorage`. With these credentials the client looks for no others."""
        return {
            "s3_url": "s3://team/gateway",
            "s3_options": {
                "endpoint": f"http://127.0.0.1:{self.port}",
                "region": "us-east-1",
                "access_key_id": _KEY,
                "secret_access_key": _SECRET,
            },
            "s3_client_options": {"allow_http": True},
        }

    def objects(self):
        return [path for path in self.bucket.glob("gateway/*/*/*") if path.is_file()]

    def start(self):
        program = _RCLONE if _RCLONE.exists() else shutil.which("rclone")
        assert program, "rclone is missing. `make test-s3` installs it."
        command = [program, "serve", "s3", self.bucket.parent, f"--addr=127.0.0.1:{self.port}"]
        command += [f"--auth-key={_KEY},{_SECRET}", "--config=", f"--cache-dir={self._directory}"]
        with (self._directory / "s3.log").open("ab") as log:
            self._process = subprocess.Popen(command, stdout=log, stderr=log)
        until(lambda: is_listening(self.port) or self._process.poll() is not None)
        assert self._process.poll() is None, (self._directory / "s3.log").read_text()
        return self

    def stop(self):
        self._process.kill()
        self._process.wait()
