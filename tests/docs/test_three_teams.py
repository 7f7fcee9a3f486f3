"""The page that sets up a shared site, followed from start to finish."""

import re
import shlex
import signal
import subprocess
from pathlib import Path

from tests.rigs.gateway_process import BIN
from tests.rigs.waiting import until

PAGE = (Path(__file__).parents[2] / "docs/how-to/admins/three-teams.md").read_text()
ADMINS_PASSWORD = "open says me"


def test_the_page(launch):
    server = launch(
        "c.DaskGateway.backends = {'main': 'local'}\n"
        f"c.SimpleAuthenticator.admin_password = {ADMINS_PASSWORD!r}\n"
    )
    config, said = server.directory / "config.py", {}
    whole = config.read_text() + "".join(re.findall(r"(?s)```python\n(.*?)```", PAGE))
    config.write_text(whole.replace('"geo": 1500', '"geo": "1,500"'))
    server.process.send_signal(signal.SIGHUP)
    until(lambda: re.search(r"Kept the config as it was.*line \d+: group_budgets", server.log))
    config.write_text(whole)

    for line, who in re.findall(r"^gateway (.*?)  # as (.*)$", PAGE, re.M):
        environment = server.client_environment(who.removeprefix("an "))
        if who == "an admin":
            environment["DASK_GATEWAY__AUTH__KWARGS__PASSWORD"] = ADMINS_PASSWORD
        command = [BIN / "gateway", *shlex.split(line)]
        text = subprocess.check_output(command, env=environment, text=True)
        said.setdefault(line.split()[0], " ".join(text.split()))
        print(line, text, sep="\n")
    assert "Changed c.Authenticator.groups, c.ClusterConfig.idle_timeout" in said["reload"]
    assert "tag project=atlas 0.00 EUR 500.00 EUR open" in said["budget"]
    assert said["create"] == "0.15 EUR an hour"
    assert "Tags project=atlas" in said["show"] and "0.15 an hour" in said["show"]
    assert "3 of 30" in said["quota"]
    assert "main 0 of 120" in said["overview"]
    assert "COST IN EUR geo atlas" in said["usage"]

    config.write_text(whole.replace('"clusters": 3', '"clusters": 1'))
    server.process.send_signal(signal.SIGHUP)
    until(lambda: server.client("gus").quotas()[0].limits == {"clusters": 1})
