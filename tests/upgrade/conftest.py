import pytest

from tests.rigs.versions import Installed

pytest.register_assert_rewrite("tests.upgrade.checks")

# The commit of each release from which a site may upgrade. Every test runs for each of them.
RELEASES = ["7de398d"]


@pytest.fixture(scope="session", params=RELEASES)
def commit(request):
    return request.param


@pytest.fixture(scope="session")
def release(commit, tmp_path_factory):
    return Installed(commit, tmp_path_factory.mktemp("release"))
