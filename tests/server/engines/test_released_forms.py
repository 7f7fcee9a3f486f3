"""Replicas of the first release read our records, and we compare our digests with theirs."""

import json

import pytest
import sqlalchemy as sa

from gateway_server._registry import Sealer, tables
from tests.rigs.dump import KEY

SPARK_JOB = {
    "script": "s3a://b/a.jar",
    "main_class": " A ",
    "jars": ["s3a://b/b.jar"],
    "spark_conf": {"spark.a": 1},
    "spark_version": "4.0",
}


@pytest.fixture
async def sim(simulation):
    simulation.config.DaskGateway.db_encrypt_keys = [KEY]
    return await simulation.start()


async def only_row(sim, table):
    await sim.stop()
    query = sa.select(table)
    return await sim.in_database(lambda connection: connection.execute(query).one())


def opened(row):
    return json.loads(Sealer([KEY]).open(row.sealed))


# The first release worked out these digests.
@pytest.mark.parametrize(
    ("body", "digest"),
    [
        ({"workers": 1}, "4c2a9fd111d7dfc33b3ce191ee721774f71ec08f7085170acf7e63d92a96cc27"),
        (
            {"engine": "spark", "spark_conf": {"spark.a": 1}},
            "e6a476123db8bfdbc5e67f5e8436a39d437930d720e12b6cee46785e0408286f",
        ),
    ],
)
async def test_a_cluster_is_stored_as_the_first_release_would(sim, body, digest):
    await sim.call("POST", "/api/v2/clusters", body, headers={"Idempotency-Key": "one"})
    row = await only_row(sim, tables.clusters)
    assert row.request_digest == digest
    spec = opened(row)["spec"]
    assert spec["spark_conf"] == dict.fromkeys(body.get("spark_conf", ()), "1")
    assert "engine_arguments" not in spec


@pytest.mark.parametrize(
    ("body", "digest"),
    [
        ({"command": ["true"]}, "73bdcc604e5a263da5a3007042d8b00e459e4445668e0a51fd8bcbf7104cf047"),
        (SPARK_JOB, "a4da97681edc2e659d9d661fef65d805e423e8b53b9bdd0eff59bcffdcaa84fb"),
    ],
)
async def test_a_job_has_the_digest_that_the_first_release_gave_it(sim, body, digest):
    await sim.call("POST", "/api/v2/jobs", body)
    assert (await only_row(sim, tables.jobs)).digest == digest


async def test_sparks_arguments_are_fields_of_the_stored_job_and_of_its_orders(simulation):
    simulation.config.ClusterConfig.spark_conf = {"spark.site": "2"}
    simulation.config.DaskGateway.db_encrypt_keys = [KEY]
    sim = await simulation.start()
    await sim.call("POST", "/api/v2/jobs", SPARK_JOB | {"id": "a"})
    spec = opened(await only_row(sim, tables.jobs))
    assert spec["cluster"]["blueprint"]["spec"]["spark_conf"] == {"spark.site": "2"}
    own = {"spark.a": "1", "spark.jars": "s3a://b/b.jar"}
    assert spec["program"]["spark_conf"] == own
    await sim.start()
    orders = await (await sim.driver("a")).check_in()
    for fields in (spec["program"], orders):
        assert (fields["main_class"], fields["spark_version"]) == ("A", "4.0")
        assert "engine_arguments" not in fields
    assert orders["spark_conf"].items() > (own | {"spark.site": "2"}).items()
