import sys

import pytest

from tests.rigs.accounts import SYSTEM_PYTHON, clone, run, shared_directory


@pytest.fixture(scope="session")
def wheel_environment():
    """The `bin` of an environment that every account can use, installed from a built wheel."""
    source, environment = clone(shared_directory() / "source"), shared_directory() / "environment"
    run(sys.executable, "-m", "build", source)
    [wheel] = source.glob("dist/*.whl")
    run(SYSTEM_PYTHON, "-m", "venv", environment)
    run(
        environment / "bin/pip",
        "install",
        "--no-compile",
        "-c",
        source / "constraints.txt",
        f"{wheel}[server]",
    )
    # The other accounts cannot keep what they compile there.
    run(
        environment / "bin/python",
        "-c",
        "import dask.array, gateway_server._cli\n"
        "import gateway_agent.warm.loading as l; l.scheduler(); l.worker()",
        cwd="/",
    )
    run("rm", "-rf", source)
    return environment / "bin"
