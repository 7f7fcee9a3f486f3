"""What a revocation does to requests that are open. `tests/postgres` has the same for replicas."""

import asyncio

from gateway_client import Gateway, TokenAuth
from gateway_client._transport.background import background
from gateway_server._login import OpenRequests
from tests.rigs.revocation import check_that_a_revocation_ends_open_requests
from tests.rigs.waiting import eventually


async def test_open_requests_end(sim):
    await check_that_a_revocation_ends_open_requests(sim, sim)


async def test_a_program_goes_on_with_the_token_of_a_new_login(sim, monkeypatch):
    entered, until_revoked = [], OpenRequests.until_revoked

    def noting(self, token, request):
        entered.append((self, token.id))
        return until_revoked(self, token, request)

    def count_open(token):
        open_requests, _ = entered[0]
        return len(open_requests._open) if entered[-1][1] == token["id"] else 0

    monkeypatch.setattr(OpenRequests, "until_revoked", noting)
    old, new = [(await sim.call("POST", "/api/v2/tokens", {})).json for _ in range(2)]
    saved, name = dict(old), await sim.running()
    await sim.submit("job", cluster=name)
    driver = await sim.driver("job")
    gateway = Gateway(sim.url, auth=TokenAuth(lambda: saved["token"]), asynchronous=True)
    streams = (await gateway.get_cluster(name))._streams
    with await background().run_async(streams.open) as ours:
        waiting = asyncio.ensure_future((await gateway.get_job("job")).wait())
        await eventually(lambda: count_open(old) == 2)
        saved.update(new)
        await sim.call("DELETE", f"/api/v2/tokens/{old['id']}")
        await eventually(lambda: count_open(new) == 2)
        with await sim.world.scheduler(name).streams.get() as theirs:
            ours.send(b"!")
            assert await asyncio.get_running_loop().sock_recv(theirs, 1) == b"!"
    await driver.finish()
    assert (await waiting).status == "done"
