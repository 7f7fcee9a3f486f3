"""Versions of this project side by side: the working tree, and releases from git's history."""

import contextlib
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import psutil

from .gateway_process import BIN

REPOSITORY = Path(__file__).parents[2]
LATEST_SCHEMA = max(path.name[:4] for path in REPOSITORY.glob("migrations/versions/0*.py"))

# A gateway runs its config file, so with these lines it says which code it is.
TELLING_CONFIG = """
import gateway_server
print("The gateway's code is", gateway_server.__file__, flush=True)
"""


class Version:
    """`programs` is the directory of its commands, and `code` the one that holds its packages."""

    def __init__(self, programs, code):
        self.programs, self.code = programs, code

    def start(self, server):
        """Start a `GatewayProcess`, which must have `TELLING_CONFIG`, as this version."""
        server.command[0] = self.programs / "gateway-server"
        server.start()
        assert f"The gateway's code is {self.code}/gateway_server/" in server.latest_log
        return server

    def keeps(self, server, name):
        """Whether this version's keepers run all the members that have `name` in their names."""
        processes = {process.pid: process for process in server.members(name)}
        scripts = []
        for process in processes.values():
            with contextlib.suppress(psutil.NoSuchProcess):
                if process.ppid() not in processes:
                    scripts += [word for word in process.cmdline() if word.endswith(".py")]
        assert scripts, f"No keeper of {name!r} was found."
        return all(Path(script).is_relative_to(self.code) for script in scripts)

    def command(self, server, *words):
        """Run its `gateway` command to the end, and return the output."""
        return subprocess.check_output(
            [self.programs / "gateway", *words],
            env=server.client_environment(),
            text=True,
            timeout=120,
        ).strip()

    @contextlib.contextmanager
    def following(self, server, *words):
        """Run its `gateway` command with `--follow`. Yields a function that gives the output."""
        output = server.directory / f"{'-'.join(words)}.followed"
        command = [self.programs / "gateway", *words, "--follow"]
        with (
            output.open("w") as file,
            subprocess.Popen(command, env=server.client_environment(), stdout=file) as process,
        ):
            try:
                yield output.read_text
                assert process.wait(60) == 0
            finally:
                process.kill()


WORKING_TREE = Version(BIN, REPOSITORY)


class Installed(Version):
    """A release, in a new environment that borrows all other packages from this one."""

    def __init__(self, commit, directory):
        self._directory, environment = directory, directory / "environment"
        ours = Path(sysconfig.get_path("purelib"))
        super().__init__(environment / "bin", environment / ours.relative_to(sys.prefix))
        venv.create(environment, symlinks=True)
        for entry in ours.iterdir():
            if not entry.name.startswith(("__editable__", "__pycache__", "cluster_gateway-")):
                (self.code / entry.name).symlink_to(entry)
        # Members run this program, and must get this environment's Python.
        (dask := self.programs / "dask").write_text(
            (BIN / "dask").read_text().replace(str(BIN), str(self.programs))
        )
        dask.chmod(0o755)
        self._install(_check_out(commit, directory / "release"))

    def upgrade(self):
        """Replace its files by the working tree's, under whatever runs from them."""
        # A copy, since a build leaves files beside the source.
        unneeded = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "tests")
        self._install(shutil.copytree(REPOSITORY, self._directory / "upgrade", ignore=unneeded))

    def _install(self, source):
        pip = [self.programs / "python", "-I", "-m", "pip", "install", "--quiet"]
        offline = ["--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir"]
        subprocess.run([*pip, *offline, "--force-reinstall", source], check=True)


def _check_out(commit, directory):
    archive = subprocess.run(["git", "-C", REPOSITORY, "archive", commit], capture_output=True)
    assert archive.returncode == 0, (
        f"The release {commit} is not in this repository's history. A shallow clone gets it with "
        f"`git fetch --unshallow`. Git said: {archive.stderr.decode().strip()}"
    )
    directory.mkdir()
    subprocess.run(["tar", "-x", "-C", directory], input=archive.stdout, check=True)
    return directory
