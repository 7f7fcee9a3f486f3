import pytest

from gateway_backends.local import UnsafeLocalBackend
from gateway_server.backends.conformance import BackendConformance
from tests.rigs.floods import BoundsItsLogs


class TestAsTheGatewaysUser(BackendConformance, BoundsItsLogs):
    @pytest.fixture
    def make_backend(self):
        return lambda: UnsafeLocalBackend(sigterm_timeout=0.3)
