"""Makes tokens and sessions in a simulation. A login is the headers that a request needs."""

from .simulation import bearer

CONSOLE = {"X-Gateway-Console": "1"}


async def token(sim, login, **asked):
    reply = await sim.call("POST", "/api/v2/tokens", asked, user=None, headers=login)
    assert reply.status == 201, reply.body
    return bearer(reply.json["token"])


async def session(sim, login):
    return session_in(await sim.call("POST", "/api/v2/session", user=None, headers=login))


def session_in(reply):
    issued = reply.headers["Set-Cookie"]
    assert "HttpOnly" in issued and "SameSite=Strict" in issued
    return CONSOLE | {"Cookie": issued.partition(";")[0]}


async def caller(sim, login):
    return await sim.call("GET", "/api/v2/user", user=None, headers=login)


async def rights(sim, login):
    """Its groups, with `admin` for that flag; or None if the login is not accepted."""
    reply = await caller(sim, login)
    if reply.status == 401:
        return None
    return set(reply.json["groups"]) | ({"admin"} if reply.json["admin"] else set())
