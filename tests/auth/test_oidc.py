"""Against oidc-provider-mock."""

import asyncio
import time

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from playwright.sync_api import expect

from gateway_client import Gateway, TokenAuth
from gateway_server.auth import _oidc, unauthorized
from tests.rigs.doctor import doctor
from tests.rigs.logins import rights, session_in
from tests.rigs.logins import token as api_token
from tests.rigs.logout import check_logging_out, expect_logged_in
from tests.rigs.oidc import Provider
from tests.rigs.simulation import bearer
from tests.rigs.waiting import eventually

ALICE = {"preferred_username": "alice", "groups": ["research"]}


@pytest.fixture(scope="module")
def provider():
    with Provider() as provider:
        yield provider


@pytest.fixture
def start(simulation, monkeypatch):
    """Returns a function that shows a token to the gateway."""
    monkeypatch.setattr(_oidc, "_FETCH_AT_MOST_EVERY", 0.01)

    async def start(issuer, **settings):
        c = simulation.config
        c.DaskGateway.authenticator_class = "oidc"
        c.OIDCAuthenticator.update(issuer=issuer, client_id="gateway", **settings)
        sim = await simulation.start()
        return lambda token: sim.call("GET", "/api/v2/user", headers=bearer(token))

    return start


async def test_a_token_gives_a_name_groups_and_the_admin_flag(start, provider, simulation):
    show = await start(provider.url, groups_claim="realm.roles", admin_groups=["ops"])
    token = provider.token("1", preferred_username="ada", realm={"roles": ["ops"]})
    assert (await show(token)).json == {
        "name": "ada",
        "groups": ["ops"],
        "admin": True,
        "token": None,
    }
    gateway = Gateway(simulation.url, auth=TokenAuth(lambda: token), asynchronous=True)
    assert (await gateway.get_cluster(await gateway.submit())).owner == "ada"


async def test_tokens_that_must_be_refused(start, provider):
    show = await start(provider.url)
    good = provider.token("1", **ALICE)
    claims = jwt.decode(good, options={"verify_signature": False})
    forged = jwt.encode(claims, rsa.generate_private_key(65537, 2048), "RS256")
    port = provider.url
    provider.url = port.replace("localhost", "127.0.0.1")  # The same keys, under another name.
    foreign, provider.url = provider.token("1", **ALICE), port
    for token, message in {
        provider.token("1", "another-app", **ALICE): "Audience",
        foreign: "issuer",
        forged: "not signed with any of the provider's keys",
        jwt.encode(claims, None, "none"): "alg",
        jwt.encode(claims, "s" * 32, "HS256"): "alg",
        provider.token("2"): "no user name in its claim 'preferred_username'",
        provider.token("3", preferred_username="service:ci"): "no user name",
        provider.token("4", preferred_username="alice\u00a0"): "taken for another",
        "junk": "refused",
    }.items():
        reply = await show(token)
        assert reply.status == 401 and message in reply.error
    assert (await show(good)).status == 200


@pytest.mark.parametrize("is_assumed", [False, True])
@pytest.mark.parametrize("claim", ["email", "phone_number"])
async def test_an_address_that_is_not_verified_is_no_name(start, provider, claim, is_assumed):
    name, flag = "a@example.org", f"{claim}_verified"
    show = await start(
        provider.url, username_claim=claim, assume_verified=is_assumed, admin_users=[name]
    )

    async def showing(**claims):
        return await show(provider.token("1", **{claim: name}, **claims))

    for yes in (True, "true", "True"):
        assert (await showing(**{flag: yes})).json["admin"]
    for no in (False, "false", "False", "", 0, "no"):
        assert f"has not verified this {claim}" in (await showing(**{flag: no})).error
    for silent in (await showing(), await showing(**{flag: None})):
        assert silent.status == (200 if is_assumed else 401)
        assert is_assumed or "c.OIDCAuthenticator.assume_verified" in silent.error


ADAS, EVES = {"email": "ada@example.org"}, {"email": "eve@example.org"}
VERIFIED, UNVERIFIED = {"email_verified": True}, {"email_verified": False}


@pytest.mark.parametrize(
    ("in_token", "in_userinfo", "status"),
    [
        (ADAS, ADAS | VERIFIED, 303),
        ({}, ADAS | VERIFIED, 303),
        (ADAS | VERIFIED, {}, 303),
        (ADAS, ADAS, 401),
        (ADAS, EVES | VERIFIED, 401),
        (VERIFIED, ADAS, 401),
        (ADAS | VERIFIED, ADAS | UNVERIFIED, 401),
        (ADAS | UNVERIFIED, ADAS | VERIFIED, 401),
    ],
)
async def test_the_token_and_userinfo_vouch_only_for_their_own_address(
    start, provider, simulation, monkeypatch, in_token, in_userinfo, status
):
    await start(provider.url, username_claim="email", client_secret="x")
    ask = _oidc.OIDCAuthenticator._ask

    async def change_the_user_before_userinfo(self, method, url, **details):
        if url.endswith("/userinfo"):
            provider.add_user("1", **in_userinfo)
        return await ask(self, method, url, **details)

    monkeypatch.setattr(_oidc.OIDCAuthenticator, "_ask", change_the_user_before_userinfo)
    assert (await log_in_by_redirect(simulation, provider, **in_token)).status == status


async def log_in_by_redirect(sim, provider, **claims):
    """Go the browser's way, and return the gateway's last reply."""
    provider.add_user("1", **claims)
    begun = await sim.call("GET", "/login/oidc", user=None)
    callback = provider.authorize(begun.headers["Location"].removeprefix(provider.url), "1")
    cookie = {"Cookie": begun.headers["Set-Cookie"].partition(";")[0]}
    return await sim.call("GET", callback.removeprefix(sim.url), user=None, headers=cookie)


@pytest.mark.parametrize(("claim", "warns"), [("preferred_username", True), ("sub", False)])
async def test_admins_by_a_name_that_users_may_edit_get_a_warning(
    start, provider, caplog, claim, warns
):
    await start(provider.url, username_claim=claim, admin_users=["ada"])
    assert ("anybody can become an admin" in caplog.text) == warns


async def test_a_later_login_takes_groups_away_unless_it_cannot_know_them(
    start, provider, simulation
):
    show = await start(provider.url, client_secret="x")
    kim = {"preferred_username": "kim"}
    earlier = provider.token("1", **kim, groups=[])

    async def next_second():
        now = int(time.time())  # A token's time of issue is in whole seconds.
        await eventually(lambda: time.time() >= now + 1)

    await next_second()
    opened = session_in(await log_in_by_redirect(simulation, provider, **kim, groups=["a", "b"]))
    made = await api_token(simulation, opened)
    await next_second()
    for shown in (earlier, provider.token("1", **kim)):
        assert (await show(shown)).json["groups"] == []
        assert await rights(simulation, made) == {"a", "b"}
    await show(provider.token("1", **kim, groups=["a"]))
    assert await rights(simulation, made) == {"a"}
    await log_in_by_redirect(simulation, provider, **kim)
    assert [await rights(simulation, one) for one in (made, opened)] == [set(), set()]


async def test_expiry(start):
    with Provider("--token-max-age", "1") as provider:
        show, token = await start(provider.url, clock_skew=0), provider.token("1", **ALICE)

        async def has_expired():
            return "expired" in (await show(token)).json.get("error", "")

        await eventually(has_expired)


async def test_keys_rotate_and_outlast_an_outage(start, monkeypatch):
    provider = Provider()
    show = await start(provider.url)
    assert (await show(jwt.encode({}, "s" * 32))).status == 503
    with provider:
        old = provider.token("1", **ALICE)
        assert (await show(old)).status == 200
    with monkeypatch.context() as patch:
        patch.setattr(_oidc, "_KEYS_MAX_AGE", 0)
        assert (await show(old)).status == 200
    with provider:
        new = provider.token("1", **ALICE)
        assert {reply.status for reply in await asyncio.gather(*map(show, [new] * 10))} == {200}
        assert (await show(old)).status == 401


async def test_a_mistaken_issuer_is_named(start, provider):
    show = await start(f"{provider.url}/")
    assert f"calls itself {provider.url}," in (await show(provider.token("1", **ALICE))).error


def test_browser_login_beside_another_login(launch, provider, browser):
    server = launch(f"""
        c.DaskGateway.authenticators = ["oidc", "simple"]
        c.SimpleAuthenticator.allow_impersonation = True
        c.OIDCAuthenticator.update(
            issuer={provider.url!r}, client_id="gateway", client_secret="s3/cret", label="Campus",
            allowed_groups=["research"],
        )
        c.UnsafeLocalBackend.warm_start = False
    """)
    provider.add_user("alices-id", **ALICE)
    provider.add_user("bobs-id", preferred_username="bob")

    def begin():
        page = browser.new_page()
        # The provider's page asks another site for its style sheet.
        page.route(lambda url: url.startswith("https"), lambda route: route.abort())
        page.goto(server.url)
        page.get_by_role("link", name="Log in with Campus").click()
        return page

    def log_in(subject):
        page = begin()
        page.fill("input[name=sub][type=text]", subject)
        with page.expect_request(f"{server.url}/oauth_callback?*") as callback:
            page.keyboard.press("Enter")
        return page, callback.value.url

    page, callback = log_in("alices-id")
    expect_logged_in(page, "alice")
    refusal = log_in("bobs-id")[0].locator("body")
    expect(refusal).to_contain_text("bob is not among those who may", timeout=30_000)
    victim = begin()
    victim.wait_for_url(f"{provider.url}/**")
    victim.goto(callback)
    expect(victim.locator("body")).to_contain_text("did not begin in this browser")
    assert server.client().list_clusters() == []


def test_after_logging_out_the_provider_must_ask_who_is_there(launch, provider, browser):
    server = launch(f"""
        del c["SimpleAuthenticator"]
        c.DaskGateway.authenticator_class = "oidc"
        c.OIDCAuthenticator.update(issuer={provider.url!r}, client_id="gateway", client_secret="x")
        c.UnsafeLocalBackend.warm_start = False
    """)
    context, label = browser.new_context(), "Log in with single sign-on"
    context.route(lambda url: url.startswith("https"), lambda route: route.abort())
    page = context.new_page()
    page.goto(server.url)

    def log_in(name):
        """Return whether the provider was told to ignore its own session."""
        provider.add_user(name, preferred_username=name)
        page.get_by_role("link", name=label).click()
        page.fill("input[name=sub][type=text]", name)
        must_ask = "prompt=login" in page.url
        page.keyboard.press("Enter")
        expect_logged_in(page, name)
        return must_ask

    assert not log_in("alice")
    check_logging_out(page, "alice", label)
    assert log_in("bob")
    context.clear_cookies(name="cluster-gateway-session")  # So it is when a session expires.
    page.reload()
    assert not log_in("bob")


async def test_groups_as_paths_and_groups_that_were_too_many_to_send(
    start, provider, caplog, monkeypatch
):
    show = await start(provider.url, allowed_groups=["staff", "/visitors"])
    assert (
        await show(provider.token("0", preferred_username="al", groups=["/staff"]))
    ).status == 403
    monkeypatch.setattr(_oidc, "_IN_KEYCLOAKS_ISSUERS", "localhost")
    for path in ("/staff", "/visitors"):
        reply = await show(provider.token("1", preferred_username="ann", groups=[path]))
        assert reply.json["groups"] == [path, path[1:]]
    nested = await show(provider.token("2", preferred_username="bo", groups=["/former/staff"]))
    assert nested.status == 403
    assert "This login's groups are: '/former/staff', 'former/staff'." in nested.error

    for marker in ({"_claim_names": {"groups": "src1"}}, {"hasgroups": True}):
        reply = await show(provider.token("3", preferred_username="cy", **marker))
        assert (reply.status, "there are too many" in reply.error) == (403, True)
    assert caplog.text.count("'cy' has no groups here") == 1


def test_the_doctor_tries_the_provider(provider, tmp_path):
    config = f"""
        c.Proxy.address = "127.0.0.1:0"
        c.DaskGateway.authenticator_class = "oidc"
        c.OIDCAuthenticator.update(issuer={provider.url!r}, client_id="gateway", client_secret="x")
    """
    assert (
        f"ok      login: OIDCAuthenticator: {provider.url} answers" in doctor(tmp_path, config)[1]
    )


class Choosy(_oidc.OIDCAuthenticator):
    async def authenticate(self, request):
        user = await super().authenticate(request)
        if user.name == "mallory":
            raise unauthorized("Bearer")
        return user


@pytest.mark.parametrize(("name", "status"), [("ann", 303), ("mallory", 401)])
async def test_a_browsers_login_passes_through_a_subclass(simulation, provider, name, status):
    simulation.config.DaskGateway.authenticator_class = Choosy
    simulation.config.OIDCAuthenticator.update(
        issuer=provider.url, client_id="g", client_secret="x"
    )
    sim = await simulation.start()
    provider.add_user(name, preferred_username=name)
    begun = await sim.call("GET", "/login/choosy", user=None)
    back = provider.authorize(begun.headers["Location"].removeprefix(provider.url), name)
    cookie = {"Cookie": begun.headers["Set-Cookie"].partition(";")[0]}
    reply = await sim.call("GET", back.removeprefix(sim.url), user=None, headers=cookie)
    assert reply.status == status, reply.body
