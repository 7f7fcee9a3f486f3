"""Mail and webhooks, to a real SMTP server and an HTTP receiver on loopback."""

import contextlib
import ssl

import pytest
from aiosmtpd.smtp import AuthResult

from gateway_client import GatewayAuthError, GatewayRequestError
from tests.rigs.certificates import self_signed
from tests.rigs.receivers import MailServer, Receiver
from tests.rigs.waiting import eventually

CAUSE = "KeyError: '<!channel> & [x](y)'"


@pytest.fixture
def receiver():
    with contextlib.closing(Receiver()) as receiver:
        yield receiver


@pytest.fixture
def mail():
    with contextlib.closing(MailServer()) as server:
        yield server


@pytest.fixture
async def sim(simulation, receiver, mail, monkeypatch):
    monkeypatch.setattr("gateway_server._services.notifications.sender._FIRST_PAUSE", 0.01)
    urls = [f"{receiver.url}/hooks", f"http://localhost:{receiver.port}/hooks"]
    simulation.config.Notifications.update(
        mail.settings(), allowed_urls=urls, allowed_networks="127.0.0.0/8 ::1"
    )
    simulation.config.Proxy.public_url = "https://gateway.example.org"
    return await simulation.start()


async def end(sim, name, status, *notify, user="alice", **body):
    await sim.submit(name, user=user, cluster=False, notify=notify, **body)
    driver = await sim.driver(name, user=user)
    await driver.check_in()
    await driver.call("PUT", f"/ending?exit_status={status}", CAUSE.encode())
    await sim.job_ends(name, user=user)


async def first(sim, condition):
    async def look():
        return next(filter(condition, await sim.client().list_notifications()), None)

    return await eventually(look)


async def test_a_failure_is_told_in_every_form_with_its_reason_and_a_link(sim, receiver, mail):
    mail.start()
    hooks = f"{receiver.url}/hooks"
    await end(sim, "fine", 0, f"{hooks}/plain")
    await end(
        sim,
        "été",
        1,
        " MAILTO:Team@example.org",
        f"{hooks}/plain?sig=a%2Fb",
        f"slack+{hooks}/slack",
        f"teams+{hooks}/teams",
    )
    await eventually(lambda: len(receiver.posts) == 3 and mail.mails)
    link = "https://gateway.example.org/#/jobs/%C3%A9t%C3%A9/alice"
    [letter], [plain] = mail.mails, receiver.at("/hooks/plain?sig=a%2Fb")
    assert (letter["To"], letter["Subject"]) == ("Team@example.org", "The job été of alice failed")
    assert CAUSE in letter.get_content()
    assert link in letter.get_content()
    assert (plain.json["type"], plain.json["data"]["link"]) == ("job.failed", link)
    assert plain.json["data"]["message"].startswith(CAUSE)
    assert plain.is_signed_with(await sim.client().get_webhook_key())
    assert not plain.is_signed_with(await sim.client("bob").get_webhook_key())
    assert "'&lt;!channel&gt; &amp; [x](y)'" in receiver.at("/hooks/slack")[0].json["text"]
    card = receiver.at("/hooks/teams")[0].json["attachments"][0]["content"]
    assert card["body"][1]["inlines"][0]["text"].startswith(CAUSE)
    assert card["actions"][0]["url"] == link
    assert "hooks" not in (await sim.call("GET", "/api/v2/notifications")).body.decode()


async def test_it_is_tried_again_across_a_restart_under_one_id(sim, receiver, mail):
    receiver.answers["/hooks"] = 503
    await end(sim, "job", 0, f"{receiver.url}/hooks", "a@example.org", notify_on=["done"])
    await first(sim, lambda one: one.problem == "127.0.0.1 answered 503.")
    await first(sim, lambda one: one.tries and "mail server" in one.problem)
    await sim.stop()
    receiver.answers.clear()
    mail.start()
    await sim.start()
    await eventually(lambda: not sim.registry.notifications.cached)
    assert {one.status for one in await sim.client().list_notifications()} == {"sent"}
    assert (len(mail.mails), len({post.headers["webhook-id"] for post in receiver.posts})) == (1, 1)


async def test_a_dead_receiver_delays_no_job_and_no_other_notification(sim, receiver, monkeypatch):
    monkeypatch.setattr("gateway_server._services.notifications.webhooks._TIMEOUT", 600)
    receiver.answers["/hooks/dead"] = "hang"
    for number in range(3):
        await end(
            sim, f"job{number}", 1, f"{receiver.url}/hooks/dead", f"{receiver.url}/hooks/live"
        )
    await end(sim, "job", 1, f"{receiver.url}/hooks/live", user="bob")
    await eventually(lambda: len(receiver.at("/hooks/live")) == 4)
    assert len(receiver.at("/hooks/dead")) == 1


@pytest.mark.parametrize(
    "destination",
    [
        "a@example.com",
        "a@example.org.evil.test",
        "{url}/other",
        "{url}/hooks-too",
        "{url}/hooks/../other",
        "{url}/hooks/%2e%2e/other",
        "https://127.0.0.1:{port}/hooks",
        "http://127.0.0.1:{port}@127.0.0.2:{port}/hooks",
    ],
)
async def test_a_destination_that_the_admin_does_not_allow_is_refused(sim, receiver, destination):
    with pytest.raises(GatewayAuthError, match="The admin does not allow"):
        await sim.client().submit_job(["true"], notify=destination.format(**vars(receiver)))


@pytest.mark.parametrize("destination", ["team", "a@example.org\nBcc: b@example.com", "ftp://a/"])
async def test_what_is_no_destination_is_refused_with_an_example(sim, destination):
    with pytest.raises(GatewayRequestError, match=r"such as mailto:team@example\.org"):
        await sim.client().submit_job(["true"], notify=destination)


async def test_a_redirect_is_followed_only_to_what_is_allowed(sim, receiver):
    receiver.answers |= {"/hooks/moved": "/hooks/new", "/hooks/out": "/private"}
    await end(sim, "job", 1, f"{receiver.url}/hooks/moved", f"{receiver.url}/hooks/out")
    assert "does not allow" in (await first(sim, lambda one: one.status == "failed")).problem
    await first(sim, lambda one: one.status == "sent")
    assert {post.path for post in receiver.posts} == {"/hooks/moved", "/hooks/new", "/hooks/out"}


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1"])
async def test_an_allowed_name_is_not_dialled_at_a_private_address(sim, receiver, host):
    sim.config.Notifications.allowed_networks = []
    await sim.restart()
    await end(sim, "job", 1, f"http://{host}:{receiver.port}/hooks")
    assert "in a private network" in (await first(sim, lambda one: one.status == "failed")).problem
    assert receiver.posts == []


async def test_it_is_given_up_for_an_unknown_address_or_after_its_time(
    sim, receiver, mail, monkeypatch
):
    monkeypatch.setattr("gateway_server._services.notifications.sender._LEAST_TRIES", 2)
    sim.config.Notifications.give_up_after = 0
    await sim.restart()
    mail.start().refusals["gone@example.org"] = "550 No such user"
    receiver.answers["/hooks"] = 500
    await end(sim, "job", 1, "gone@example.org", f"{receiver.url}/hooks")
    await eventually(lambda: not sim.registry.notifications.cached)
    found = {
        (one.destination, one.status, one.tries) for one in await sim.client().list_notifications()
    }
    assert found == {("gone@example.org", "failed", 1), ("127.0.0.1", "failed", 2)}


@pytest.mark.filterwarnings("ignore:Session.login_data is deprecated")
async def test_mail_goes_through_starttls_and_a_login(simulation, tmp_path):
    certificate, key = self_signed(tmp_path, "127.0.0.1")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(certificate, key)
    server = MailServer(
        tls_context=context,
        require_starttls=True,
        auth_required=True,
        authenticator=lambda *given: AuthResult(success=given[-1] == (b"gateway", b"hush")),
    )
    login = {"smtp_security": "STARTTLS", "smtp_user": "gateway", "smtp_password": "hush"}
    simulation.config.Notifications.update(server.settings() | login, ca_file=str(certificate))
    with contextlib.closing(server.start()):
        await end(await simulation.start(), "job", 1, "a@example.org")
        await eventually(lambda: server.mails)


async def test_a_tick_that_cannot_submit_its_job_is_told_too(sim, receiver):
    gateway, hook = sim.client(progress=False), f"{receiver.url}/hooks"
    await gateway.set_secret("KEY", "hush")
    schedule = await gateway.create_schedule(
        "s", "@daily", ["true"], secrets="KEY", notify=hook, paused=True
    )
    await gateway.delete_secret("KEY")
    await schedule.backfill("2025-01-01", "2025-01-01")
    [post] = await eventually(lambda: receiver.posts)
    assert (post.json["type"], post.json["data"]["tick"]) == (
        "schedule.failed",
        "2025-01-01T00:00:00+00:00",
    )
    assert post.json["data"]["message"].startswith("There is no secret KEY")


async def test_one_user_has_a_bound_on_unsent_notifications(sim, receiver, monkeypatch):
    monkeypatch.setattr("gateway_server._registry.kinds.notifications._MOST_UNSENT", 1)
    monkeypatch.setattr("gateway_server._registry.kinds.notifications._MOST_KEPT", 1)
    receiver.answers["/hooks/dead"] = "hang"
    for name in "abc":
        await end(sim, name, 1, f"{receiver.url}/hooks/dead")
    await end(sim, "theirs", 1, f"{receiver.url}/hooks/live", user="bob")
    await eventually(lambda: receiver.at("/hooks/live"))
    await sim.registry.notifications.forget_ended(before=0)
    found = await sim.client().list_notifications()
    assert [(one.job, one.status) for one in found] == [("a", "sending"), ("c", "failed")]
