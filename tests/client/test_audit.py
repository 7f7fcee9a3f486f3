"""The audit trail in the Python client and the command."""

from datetime import date, datetime

import pytest

from gateway_client import GatewayAuthError, GatewayRequestError
from gateway_server._registry import AuditEntry
from tests.rigs.simulation import ADMIN, ADMIN_PASSWORD


@pytest.fixture
async def trail(simulation):
    """An entry at each local midnight from 1 to 3 March."""
    # The gateway clears out old entries as it starts, and the dates here are fixed.
    simulation.config.DaskGateway.audit_max_age = "99999 days"
    sim = await simulation.start()
    for day, (owner, alias) in enumerate([("José", "etl"), ("bob", "etl"), ("bob", None)], 1):
        moment = datetime(2026, 3, day).timestamp()
        entry = AuditEntry(ADMIN, "noted", f"{day}", owner, f"{day:016}", alias, moment)
        await sim.registry.audit.add(entry)
    return sim


async def test_the_client_filters_the_trail(trail):
    admin = trail.client(ADMIN)
    for filters, expected in [
        ({}, "123"),
        ({"user": "bob", "cluster": "ETL"}, "2"),
        ({"user_contains": "josé"}, "1"),
        ({"since": "2026-03-02", "before": date(2026, 3, 3)}, "2"),
        ({"before": "yesterday", "limit": 2}, "23"),
    ]:
        assert "".join(entry.message for entry in await admin.audit(**filters)) == expected
    first, _ = await trail.client("bob").audit()
    assert (first.time, first.actor, first.alias) == (datetime(2026, 3, 2), ADMIN, "etl")
    with pytest.raises(GatewayAuthError):
        await trail.client("bob").audit(user="José")
    with pytest.raises(GatewayRequestError, match="before takes a date"):
        await admin.audit(before="soon")


async def test_the_command_filters_the_trail_and_shows_owner_and_alias(trail, command):
    login = "--address", trail.url, "--user", ADMIN, "--ask-password"
    filters = "--user-contains", "B", "--before", "2026-03-03"
    out, _ = await command(*login, "audit", *filters, typed=ADMIN_PASSWORD)
    heading, row = (line.split() for line in out.splitlines()[-2:])
    assert heading == ["TIME", "WHO", "OWNER", "CLUSTER", "WHAT"]
    assert row == ["2026-03-02", "00:00:00", ADMIN, "bob", f"{2:016}", "(etl)", "2"]
