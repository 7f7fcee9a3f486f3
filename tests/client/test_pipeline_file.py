"""Reading `pipeline.yaml`."""

import re

import pytest

from gateway_client import GatewayRequestError

PIPELINE = """\
id: night
files: [data.csv]
defaults:
  cluster: false
  retries: 2
  environment: {MODE: fast, ZIP: 01234}
steps:
  extract:
    script: extract.py
    args: [--since, 010, no]
    outputs: raw
  transform:
    command: [sh, -c, "echo $0"]
    map: {result_of: extract, max_running: 4}
    outputs_of: {in: extract}
    environment: {MODE: slow}
    retries: 0
"""


@pytest.fixture
def submit(sim, tmp_path):
    (folder := tmp_path / "elsewhere").mkdir()
    for name in ("extract.py", "data.csv"):
        (folder / name).write_text("1\n")

    async def submit(content, **keywords):
        (folder / "p.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        job = await sim.client().submit_job(folder / "p.yaml", **keywords)
        return {one.id: one for one in sim.registry.jobs.live() if job.id in (one.id, one.pipeline)}

    return submit


async def test_steps_get_the_files_defaults_then_the_callers_and_then_their_own(submit):
    jobs = await submit(PIPELINE, retries=5, environment={"DAY": "1"}, id="mine")
    extract, transform = jobs["mine.extract"].spec, jobs["mine.transform"].spec
    assert extract.program.words == ("extract.py", "--since", "010", "no")
    assert (extract.failed_runs.count, transform.failed_runs.count) == (5, 0)
    assert transform.program.environment == {"MODE": "slow", "ZIP": "01234", "DAY": "1"}
    assert (extract.cluster, extract.outputs, transform.map.result_of) == (
        None,
        ("raw",),
        "mine.extract",
    )
    assert (jobs["mine"].title, jobs["mine.transform"].items.max_running) == ("p.yaml", 4)


@pytest.mark.parametrize(
    "saved",
    [
        PIPELINE.replace("\n", "\r\n").encode("utf-8-sig"),
        PIPELINE.encode("utf-16"),
        f"---\n{PIPELINE}---\n".replace("  extract:", "  Extract :").replace(
            "outputs_of", "Outputs-Of"
        ),
    ],
)
async def test_a_file_as_people_save_it_means_the_same(submit, saved):
    clean, other = await submit(PIPELINE, id="a"), await submit(saved, id="b")
    assert other["b.transform"].spec.outputs_of[0].job == "b.extract"
    assert other["b.extract"].spec.program == clean["a.extract"].spec.program


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "{in: extract}",
            "[extrat]",
            "line 15: steps.transform.outputs_of.extrat is no step. Did you mean extract?",
        ),
        ("outputs: raw", "after:\n    - transform", "closes a cycle"),
        (
            "outputs: raw",
            "after: extract",
            "line 11: steps.extract.after.extract closes a cycle: extract waits for extract.",
        ),
        (
            "outputs: raw",
            "needs: transform",
            "line 11: steps.extract.needs is not known. Did you mean after?",
        ),
        ("steps:", "jobs:", "line 7: jobs is not known. Did you mean steps?"),
        ("script: extract.py", "script: gone.py", "line 8: There is no file"),
        ("    script: extract.py\n", "", "line 8: steps.extract needs either script or command."),
        (
            '[sh, -c, "echo $0"]',
            "echo hello",
            "line 13: steps.transform.command takes a list of words",
        ),
        ("  transform:", "  extract:", "line 12 repeats 'extract'"),
        ("retries: 0", "time_limit: soon", "line 12: time_limit takes seconds or a duration"),
        ("retries: 0", "retries: many", "steps.transform.retries should be a valid integer"),
        (
            "retries: 0",
            "cluster_options: [a]",
            "line 17: steps.transform.cluster_options takes names with values",
        ),
        ("retries: 0", "cluster: [a]", "line 17: steps.transform.cluster takes one value"),
        ("result_of: extract", "items: 3", "line 14: steps.transform.map.items takes a list"),
    ],
)
async def test_a_mistake_is_refused_with_its_line(submit, old, new, message):
    with pytest.raises(GatewayRequestError, match=re.escape(message)) as refusal:
        await submit(PIPELINE.replace(old, new))
    assert "line" in str(refusal.value) or "valid integer" in message
