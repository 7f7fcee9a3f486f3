import contextlib
import signal
from pathlib import Path

from tests.rigs.gateway_process import GatewayProcess
from tests.rigs.pipeline_page import check_the_pipeline_page
from tests.rigs.receivers import MailServer


def test_the_pipeline_of_the_manual_runs_across_kills(tmp_path, index):
    with contextlib.closing(MailServer()) as mail:
        config = f"{index.config(tmp_path / 'cache')}c.Notifications.update({mail.settings()})"
        with contextlib.closing(GatewayProcess(tmp_path / "gateway", config).start()) as server:

            def kill_and_restart():
                server.end(signal.SIGKILL)
                server.start()

            environment = server.client_environment()
            check_the_pipeline_page(server.client(), environment, Path(), mail, kill_and_restart)
