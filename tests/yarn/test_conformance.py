import pytest
from traitlets.config import Config

from gateway_backends.yarn import YarnBackend
from gateway_server.backends.conformance import BackendConformance
from tests.rigs.floods import BoundsItsLogs


class TestYarn(BackendConformance, BoundsItsLogs):
    @pytest.fixture
    def make_backend(self, small_containers):
        return lambda: YarnBackend(config=Config(YarnClusterConfig=small_containers))
