"""The connection on which a spare waits."""

import aiohttp
import pytest

from gateway_server._model import Spare, digest_of
from gateway_server.backends import Resources, Role
from tests.rigs.waiting import eventually


async def test_a_secret_serves_only_its_own_spare_and_the_process_that_first_shows_it(sim):
    registry = sim.server.registry
    spare = Spare(
        "spare-1", "gone", "usual", Role.WORKER, "", Resources(1, 1), {}, digest_of("s3"), 0
    )
    spare.is_launched = True
    await registry.store.write(lambda transaction: transaction.add(registry.spares, spare))

    async with aiohttp.ClientSession(sim.server.url) as session:

        def dial(name, secret, instance):
            headers = {"Authorization": f"Bearer {secret}"}
            return session.ws_connect(f"/api/v2/spares/{name}?instance={instance}", headers=headers)

        for _ in range(2):
            async with dial("spare-1", "s3", "first"):
                assert [one.key for one in registry.ready_spares()] == ["spare-1"]
            await eventually(lambda: not registry.ready_spares())
        for wrong in (
            ("spare-1", "s3", "second"),
            ("spare-1", "é", "first"),
            ("other", "s3", "first"),
        ):
            with pytest.raises(aiohttp.WSServerHandshakeError, match="401"):
                await dial(*wrong)
