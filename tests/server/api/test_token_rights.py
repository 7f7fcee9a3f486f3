"""Sessions and tokens can do no more than the login that made them could do today."""

import hashlib
import json
from unittest.mock import AsyncMock

import pytest

from gateway_server._registry.tokens import TokenStore
from gateway_server._services import tokens as service
from gateway_server.auth import Authenticator, User, unauthorized
from tests.rigs.logins import CONSOLE, caller, rights, session, token
from tests.rigs.simulation import ADMIN, ADMIN_PASSWORD, PASSWORD, basic, bearer

ENDED = None


class BadgeAuthenticator(Authenticator):
    """A badge lists a name and groups, as a directory has them now. `boss` is the admin flag."""

    schemes = ("Badge",)

    async def authenticate(self, request):
        if "Authorization" not in request.headers:
            raise unauthorized("Badge")
        _, name, *groups = request.headers["Authorization"].split()
        return User(name, set(groups) - {"boss"}, admin="boss" in groups)


def badge(text):
    return {"Authorization": f"Badge {text}"}


@pytest.fixture
def badges(simulation):
    """The settings of the only login."""
    simulation.config.DaskGateway.authenticator_class = BadgeAuthenticator
    return simulation.config.BadgeAuthenticator


async def every_kind(sim, login, **asked):
    """A token and a session from the login, and one of each from the other."""
    first_token, first_session = await token(sim, login, **asked), await session(sim, login)
    return [
        first_token,
        first_session,
        await token(sim, first_session, **asked),
        await session(sim, first_token),
    ]


async def rights_of(sim, logins):
    """What all of them agree on."""
    first, *others = [await rights(sim, one) for one in logins]
    assert others == [first] * len(others)
    return first


async def as_the_first_release_stored_them(sim):
    await sim.stop()
    await sim.sql("UPDATE tokens SET origin = NULL")
    await sim.start()


@pytest.mark.parametrize("changed", ["password", "admin_password"])
async def test_a_new_password_ends_what_the_old_one_made_and_nothing_else(sim, changed):
    users = await every_kind(sim, basic("alice"))
    admins = await every_kind(sim, basic(ADMIN), admin=True)
    services = [await token(sim, basic(ADMIN), service="ci")]
    sim.config.SimpleAuthenticator[changed] = "a new one"
    await sim.restart()
    found = [await rights_of(sim, logins) for logins in (users, admins, services)]
    if changed == "password":
        assert found == [ENDED, {"admin"}, set()]
    else:
        assert found == [set(), ENDED, ENDED]


async def test_an_ended_token_says_why_and_no_password_is_stored(sim):
    made = await every_kind(sim, basic("alice"))
    await sim.stop()
    stored = repr(await sim.sql("SELECT * FROM tokens"))
    assert PASSWORD not in stored and ADMIN_PASSWORD not in stored
    sim.config.SimpleAuthenticator.password = "a new one"
    await sim.start()
    cause = "The password that made it has been changed."
    assert (await caller(sim, made[0])).error == f"This token has ended. {cause}"
    listed = await sim.call("GET", "/api/v2/tokens", headers=basic("alice", "a new one"))
    assert [one["ended"] for one in listed.json["items"]] == [cause] * 4


async def test_setting_a_first_password_ends_what_needed_none(simulation):
    simulation.config.SimpleAuthenticator.update(password=None, allow_no_password=True)
    sim = await simulation.start()
    made = await every_kind(sim, basic("alice", ""))
    sim.config.SimpleAuthenticator.password = PASSWORD
    await sim.restart()
    assert await rights_of(sim, made) is ENDED


@pytest.mark.parametrize(
    ("before", "after", "left"),
    [
        ({"admin_users": ["kim"]}, {"admin_users": ["lee"]}, {"lab"}),
        ({"admin_groups": ["lab"]}, {"admin_groups": []}, {"lab"}),
        ({"groups": {"ops": ["kim"]}, "admin_groups": ["ops"]}, {"groups": {}}, {"lab"}),
        ({"admin_users": ["kim"]}, {"allowed_users": ["lee"]}, {"lab", "admin"}),
        ({"admin_users": ["kim"]}, {"admin_users": [], "allowed_users": ["lee"]}, ENDED),
        ({"admin_users": ["kim"]}, {"admin_users": [], "allowed_groups": ["ops"]}, ENDED),
        ({"admin_users": ["kim"]}, {"admin_users": [], "allowed_groups": ["lab"]}, {"lab"}),
    ],
)
async def test_the_settings_take_rights_away_at_once(simulation, badges, before, after, left):
    badges.update(before)
    sim = await simulation.start()
    made = await every_kind(sim, badge("kim lab"), admin=True)
    assert await rights_of(sim, made) >= {"lab", "admin"}
    badges.update(after)
    await sim.restart()
    assert await rights_of(sim, made) == left


async def test_neither_the_settings_nor_a_login_add_rights(simulation, badges):
    sim = await simulation.start()
    made = await every_kind(sim, badge("kim lab"))
    badges.update(admin_users=["kim"], groups={"ops": ["kim"]})
    await sim.restart()
    assert await rights(sim, badge("kim lab gpu boss")) == {"lab", "gpu", "ops", "admin"}
    assert await rights_of(sim, made) == {"lab"}
    assert await rights(sim, await token(sim, made[1])) == {"lab"}


async def test_a_login_that_is_turned_off_takes_its_tokens_with_it(sim):
    made = await every_kind(sim, basic("alice"))
    sim.config.DaskGateway.authenticator_class = BadgeAuthenticator
    await sim.restart()
    assert await rights_of(sim, made) is ENDED


async def test_a_service_need_not_be_on_the_lists_but_is_an_admin_only_while_its_maker_is(
    simulation, badges
):
    badges.update(admin_users=["kim"], allowed_groups=["staff"])
    sim = await simulation.start()
    made = await token(sim, badge("kim"), service="ci", groups=["lab"], admin=True)
    assert await rights(sim, made) == {"lab", "admin"}
    badges.admin_users = []
    await sim.restart()
    assert await rights(sim, made) == {"lab"}


async def test_a_login_takes_what_its_user_has_lost_from_their_tokens_alone(simulation, badges):
    sim = await simulation.start()
    kims = await every_kind(sim, badge("kim lab gpu boss"), admin=True)
    lees = await every_kind(sim, badge("lee lab gpu boss"), admin=True)
    services = await token(sim, badge("kim lab gpu boss"), service="ci", groups=["gpu"], admin=True)
    assert await rights_of(sim, kims) == {"lab", "gpu", "admin"}
    await sim.call("GET", "/api/v1/clusters/", headers=badge("kim lab"))
    for _ in range(2):
        assert await rights_of(sim, kims) == {"lab"}
        assert await rights_of(sim, lees) == {"lab", "gpu", "admin"}
        assert await rights(sim, services) == {"gpu"}
        await sim.restart()


async def test_a_login_that_is_refused_ends_its_users_tokens(simulation, badges):
    badges.allowed_groups = ["lab"]
    sim = await simulation.start()
    made = await every_kind(sim, badge("kim lab"))
    assert (await caller(sim, badge("kim"))).status == 403
    assert await rights_of(sim, made) is ENDED


async def test_a_login_that_was_seen_before_counts_against_a_newer_token(simulation, badges):
    sim = await simulation.start()
    await caller(sim, badge("kim"))
    made = await token(sim, badge("kim lab"))
    await caller(sim, badge("kim"))
    assert await rights(sim, made) == set()


async def test_one_login_says_nothing_of_the_groups_from_another(simulation):
    simulation.config.DaskGateway.authenticators = ["simple", BadgeAuthenticator]
    simulation.config.SimpleAuthenticator.allow_impersonation = True
    sim = await simulation.start()
    made = await every_kind(sim, badge("kim lab"))
    await session(sim, basic("kim"))
    assert await rights_of(sim, made) == {"lab"}


async def test_an_admin_who_uses_the_shared_password_keeps_their_admin_token(sim):
    made = await token(sim, basic(ADMIN), admin=True)
    await session(sim, basic(ADMIN, PASSWORD))
    assert await rights(sim, made) == {"admin"}


@pytest.mark.parametrize(("period", "reads"), [(60, 2), (0, 20)])
async def test_logins_write_only_when_a_token_loses_something(
    simulation, badges, monkeypatch, period, reads
):
    monkeypatch.setattr(service, "_RECHECK_LOGIN_EVERY", period)
    monkeypatch.setattr(TokenStore, "forget", AsyncMock())  # It writes in the background.
    sim = await simulation.start()
    await token(sim, badge("kim lab gpu"))
    database, steps = sim.registry.tokens._database, []

    class Counting:
        def __getattr__(self, name):
            steps.append(name)
            return getattr(database, name)

    monkeypatch.setattr(sim.registry.tokens, "_database", Counting())
    for text in ["kim lab", "kim lab ops"] * 10:
        await caller(sim, badge(text))
    assert (steps.count("read"), steps.count("write")) == (reads, 1)


async def test_a_secret_counts_only_as_what_it_was_made_for(sim):
    made = await token(sim, basic("alice"))
    secret = made["Authorization"].removeprefix("Bearer ")
    cookie = {"Cookie": f"cluster-gateway-session={secret}"}
    assert await rights(sim, CONSOLE | cookie) is ENDED
    for login in (basic("alice"), made):
        opened = await session(sim, login)
        assert secret not in opened["Cookie"] and await rights(sim, opened) == set()
        assert await rights(sim, bearer(opened["Cookie"].partition("=")[2])) is ENDED


async def test_a_session_neither_outlasts_its_token_nor_renews_itself(sim):
    opened = await session(sim, await token(sim, basic("alice"), expires_in="1 hour"))
    again = await sim.call("POST", "/api/v2/session", user=None, headers=opened)
    assert again.status == 200 and "Set-Cookie" not in again.headers
    parent, child = await sim.registry.tokens.of("alice")
    assert child.expires_at == pytest.approx(parent.expires_at, abs=5)


async def test_a_replica_of_the_first_release_cannot_find_a_session_that_a_token_opened(sim):
    """It looks secrets up by SHA-256, and would let that session make tokens."""
    logins = basic("alice"), await token(sim, basic("alice"))
    secrets = [(await session(sim, login))["Cookie"].partition("=")[2] for login in logins]
    stored = {one.digest for one in await sim.registry.tokens.of("alice")}
    assert [hashlib.sha256(one.encode()).hexdigest() in stored for one in secrets] == [True, False]


async def test_what_a_newer_replica_adds_to_an_origin_is_passed_over(sim):
    made = await token(sim, basic("rita"))
    [stored] = await sim.registry.tokens.of("rita")
    await sim.stop()
    await sim.sql(f"UPDATE tokens SET origin = '{json.dumps(stored.origin | {'more': 1})}'")
    await sim.start()
    assert await rights(sim, made) == {"research"}


async def test_the_first_releases_tokens_work_and_follow_the_settings_but_its_sessions_end(sim):
    made = [
        await token(sim, basic("rita")),
        await token(sim, basic("bob")),
        await token(sim, basic(ADMIN), admin=True),
        await token(sim, basic(ADMIN), service="ci", groups=["lab"]),
        await session(sim, basic(ADMIN)),
    ]
    await as_the_first_release_stored_them(sim)
    found = [await rights(sim, one) for one in made]
    assert found == [{"research"}, set(), {"admin"}, {"lab"}, ENDED]
    assert await rights(sim, await session(sim, made[0])) == {"research"}
    sim.config.SimpleAuthenticator.update(
        groups={}, allowed_users=["rita", ADMIN], admin_password=None
    )
    await sim.restart()
    assert [await rights(sim, one) for one in made] == [set(), ENDED, set(), {"lab"}, ENDED]


async def test_a_login_takes_rights_from_the_first_releases_tokens_too(simulation, badges):
    sim = await simulation.start()
    made = await token(sim, badge("kim lab gpu boss"), admin=True)
    await as_the_first_release_stored_them(sim)
    assert await rights(sim, made) == {"lab", "gpu", "admin"}
    await caller(sim, badge("kim lab"))
    assert await rights(sim, made) == {"lab"}
