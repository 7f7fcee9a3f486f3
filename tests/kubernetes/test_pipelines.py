import contextlib
import os

import pytest

from tests.rigs.index import Index
from tests.rigs.kubernetes import NODE_IP
from tests.rigs.kubernetes.access import Release, rig_only
from tests.rigs.pipeline_page import check_the_pipeline_page
from tests.rigs.receivers import MailServer
from tests.rigs.waiting import until


@rig_only
@pytest.mark.timeout(900)
def test_the_pipeline_of_the_manual_runs_across_kills(namespace, small_pods, tmp_path):
    """The image has only Dask, so the notebook's packages are built."""
    with contextlib.ExitStack() as stack:
        index = stack.enter_context(contextlib.closing(Index(NODE_IP).add_real_packages()))
        mail = stack.enter_context(contextlib.closing(MailServer(NODE_IP)))
        config = f"{index.config('')}c.Notifications.update({mail.settings()})"
        values = {"clusterConfig": small_pods, "gateway": {"extraConfig": config}}
        release = stack.enter_context(contextlib.closing(Release(namespace, values))).apply()
        environment = os.environ | {
            "DASK_GATEWAY__ADDRESS": release.url,
            "DASK_GATEWAY__AUTH__KWARGS__USERNAME": "alice",
            "DASK_GATEWAY__AUTH__KWARGS__PASSWORD": release.password,
        }
        check_the_pipeline_page(release.client(), environment, tmp_path, mail, release.kill)
        until(lambda: not namespace.of_clusters(), 120)
        assert "Traceback" not in release.log
