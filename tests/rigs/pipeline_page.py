"""Follows the manual's page on pipelines from its own text, and kills the gateway on the way."""

import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nbformat

from .gateway_process import BIN
from .waiting import until

PAGE = (Path(__file__).parents[2] / "docs/how-to/users/pipelines.md").read_text()


def check_the_pipeline_page(gateway, environment, directory, mail, kill_and_restart):
    """`mail` is a server that the gateway knows of, and that has not been started."""
    for name, text in re.findall(r"`([\w.]+)`:\n\n```\w+\n(.*?)```", PAGE, re.S):
        (directory / name).write_text(text)
    environment = environment | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    failing, retrying, scheduling = re.findall(r"```console\n(.*?)```", PAGE, re.S)

    def follow(block):
        for step in re.split(r"^\$ ", block, flags=re.M)[1:]:
            command, *shown = step.splitlines()
            _check(command, shown, directory, environment)

    follow(failing)
    until(lambda: gateway.list_notifications()[0].tries)
    kill_and_restart()
    mail.start()
    [message] = until(lambda: mail.mails, 180)
    assert message["Subject"] == "The job sales of alice failed"
    assert "The database refuses the password." in message.get_content()
    assert "/#/jobs/sales/alice" in message.get_content()

    with ThreadPoolExecutor(1) as thread:
        retry = thread.submit(follow, retrying)
        until(lambda: retry.done() or gateway.get_job("sales.transform").report().attempts, 180)
        assert not retry.done(), retry.result()
        kill_and_restart()
        retry.result()
    attempts = {job.id: len(job.attempts) for job in gateway.list_jobs()}
    assert (attempts["sales.extract"], attempts["sales.report"]) == (2, 1)
    copy = nbformat.read(directory / "results/report/report.executed.ipynb", 4)
    assert "west 300 EUR" in "".join(one.text for one in copy.cells[-1].outputs)

    follow(scheduling)
    [schedule] = gateway.list_schedules()
    gateway.get_schedule(schedule.name).delete()
    assert (schedule.title, schedule.next_ticks[0].hour) in {("Sales by region", h) for h in (2, 3)}
    assert len(mail.mails) == 1


def _check(command, shown, directory, environment):
    """The page shows only the lines that matter of what a command prints."""
    done = subprocess.run(
        ["sh", "-c", command],
        cwd=directory,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=400,
    )
    story = f"$ {command}\n{done.stdout}"
    assert bool(done.returncode) == any(line.startswith("Error:") for line in shown), story
    assert "\n".join(shown) in done.stdout, story
