"""Who may name a secret, and what is shown of it."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway_client import GatewayAuthError, GatewayRequestError, GatewayWarning, QuotaError
from gateway_server._model import Mask, SecretName, SecretUse, SecretValue, with_heard
from gateway_server.backends import Role
from gateway_server.backends._log_marks import CUT, gap
from gateway_server.options import Options, String
from tests.rigs.simulation import ADMIN


def variables_of(sim, name):
    [process] = sim.world.of(name, Role.SCHEDULER)
    return json.loads(process.launch.shape.files["launch.json"])["environment"]


def mask_of(value):
    return Mask([SecretValue.of(SecretUse(SecretName("A"), "A"), value)])


async def test_a_missing_secret_is_refused_at_submit_with_the_near_name(sim):
    await sim.client().set_secret(" db_password ", "hush")
    with pytest.raises(GatewayRequestError, match="Did you mean 'DB_PASSWORD'"):
        await sim.client().submit_job(["true"], secrets="DB_PASWORD")
    with pytest.raises(GatewayRequestError, match="There is no secret DB_PASSWORD"):
        await sim.client("bob").submit(secrets=["DB_PASSWORD"])


async def test_each_attempt_gets_the_latest_value_and_fails_once_there_is_none(sim):
    gateway = sim.client()
    await gateway.set_secret("KEY", "first")
    await sim.submit("job", cluster=False, secrets=["KEY"], retries=5, retry_interval=0)
    first = await sim.driver("job")
    await gateway.set_secret("KEY", "second")
    assert variables_of(sim, first.run) == {"KEY": "first"}
    await first.finish(1)
    second = await sim.driver("job", 2)
    assert variables_of(sim, second.run) == {"KEY": "second"}
    await gateway.delete_secret("key")
    await second.finish(1)
    assert (await sim.job_ends("job"))["reason"]["code"] == "secret_missing"


async def test_a_groups_secret_is_set_by_an_admin_and_reaches_only_members(sim):
    with pytest.raises(GatewayAuthError, match="Only an admin"):
        await sim.client("rita").set_secret("research/KEY", "hush")
    await sim.client(ADMIN).set_secret("research/KEY", "hush")
    assert [one.name for one in await sim.client("rita").list_secrets()] == ["research/KEY"]
    assert await sim.client().list_secrets() == []
    name = await sim.running(user="rita", secrets=["research/KEY"])
    assert variables_of(sim, name) == {"KEY": "hush"}
    for outsider in ("alice", ADMIN):
        with pytest.raises(GatewayRequestError, match="not in the group 'research'"):
            await sim.client(outsider).submit_job(["true"], secrets="research/KEY")


async def test_sharing_warns_and_a_job_on_a_shared_cluster_gets_no_secrets(sim):
    for user in ("alice", "bob"):
        await sim.client(user).set_secret("KEY", f"hush of {user}")
    name = await sim.running(secrets=["KEY"])
    for access, warning in (
        ("view", "dashboard hides no values"),
        ("use", "can read the cluster's secrets: 'KEY'"),
    ):
        with pytest.warns(GatewayWarning, match=warning):
            await sim.client().share_cluster(name, user="bob", access=access)
    with pytest.raises(GatewayAuthError, match="alice's cluster gets no secrets"):
        await sim.client("bob").submit_job(["true"], cluster=name, secrets="KEY")
    await sim.submit("job", user="bob", cluster=name)
    assert variables_of(sim, (await sim.driver("job", user="bob")).run) == {}


async def test_values_and_counts_have_bounds_and_no_refusal_quotes_a_value(simulation):
    simulation.config.DaskGateway.max_secrets = 3
    gateway = (await simulation.start()).client()
    for name in "ABCA":
        await gateway.set_secret(name, "x" * 65536)
    with pytest.raises(QuotaError, match="may have 3 secrets"):
        await gateway.set_secret("D", "x")
    await simulation.client("bob").set_secret("D", "x")
    with pytest.raises(GatewayRequestError, match="128 KiB together"):
        await gateway.submit_job(["true"], secrets=["A", "B", "C"])
    for name, value in (("A", "hush" * 20_000), ("A", ""), ("hush!", "A")):
        with pytest.raises(GatewayRequestError) as refusal:
            await gateway.set_secret(name, value)
        assert "hush" not in str(refusal.value)


async def test_an_admins_option_keeps_a_name_that_is_now_a_keyword(simulation):
    fields = String("secrets"), String("outputs"), String("wait_in_line")
    simulation.config.Backend.builtin_options = False
    simulation.config.Backend.cluster_options = Options(*fields, handler=lambda _: {})
    gateway = (await simulation.start()).client()
    name = await gateway.submit(secrets="vault", wait_in_line="never")
    options = (await gateway.get_cluster(name)).options
    assert (options["secrets"], options["wait_in_line"]) == ("vault", "never")
    job = await gateway.submit_job(["true"], outputs="s3://bucket", id="job")
    cluster = (await simulation.job(job.id, lambda report: report["cluster"]))["cluster"]
    assert (await gateway.get_cluster(cluster)).options["outputs"] == "s3://bucket"


@given(st.data(), st.sampled_from([b"hunter2", b"first long line\nsecond long line\n"]))
def test_a_value_is_hidden_wherever_a_stream_is_cut(data, value):
    text = b"a " + value + b" b\n" + value
    cuts = sorted(data.draw(st.lists(st.integers(0, len(text)), max_size=5)))
    mask = mask_of(value)
    pieces = [text[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    shown = b"".join(map(mask.hide_so_far, pieces)) + mask.rest()
    assert set(shown.split()) == {b"a", b"b", b"***"}


def test_a_message_that_was_cut_short_shows_no_beginning_of_a_value():
    mask = mask_of(b"postgresql://etl:hunter2@db/sales")
    assert mask.hide_in_text("Bad: postgresql://etl:hunt...") == "Bad: ***..."
    assert mask.hide_in_text("Try postgresql://other") == "Try postgresql://other"


@pytest.mark.parametrize("value", [b"*", b"**", b"****", b"*a", b"a"])
def test_masking_again_adds_nothing(value):
    hide = mask_of(value).hide_in_text
    once = hide("numpy==9.* a **** *a")
    assert len(hide(hide(hide(once)))) <= len(once)


@given(st.text("ab'\"\\é\t", min_size=1), st.sampled_from(["", "'", '"']))
def test_a_value_is_hidden_in_the_repr_of_a_repr(middle, beside):
    value = f"hush{middle}hush"
    for text in (repr(beside + value), repr(repr(ValueError(beside + value)))):
        assert "hush" not in mask_of(value.encode()).hide_in_text(text)


def test_the_fields_of_a_key_file_are_hidden():
    key = {"type": "service", "private_key": "-----BEGIN-----\nhush-hush-hush\n-----END-----\n"}
    hide = mask_of(json.dumps(key, indent=2).encode()).hide_in_text
    assert hide(str(key)) == "{'type': 'service', 'private_key': '***'}"
    assert "hush" not in hide(key["private_key"])


def test_no_half_of_a_value_shows_where_output_is_missing():
    mask = mask_of(b"hunter2hunter3")
    pieces = CUT + b"ter2hunter3\nwhole\nuses hunter2hun", b"\n" + gap(5) + b"nter3\nend\n"
    shown = b"".join(map(mask.hide_so_far, pieces))
    assert shown == CUT + b"***\nwhole\n***\n" + gap(5) + b"***\nend\n"


def test_a_cluster_keeps_its_own_secrets_and_the_latest_of_its_jobs():
    use = SecretUse(SecretName("A"), "A")
    secrets = own = (SecretValue.of(use, b"own"),)
    for number in [*range(300), 299]:
        secrets = with_heard(secrets, [*own, SecretValue.of(use, b"%d" % number)])
    assert secrets[0] == own[0]
    assert [int(one.value) for one in secrets[1:] if not one.use] == list(range(299, 99, -1))
