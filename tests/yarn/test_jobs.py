from tests.rigs.jobs import check_a_job


def test_a_dask_job(gateway):
    """Its driver is an application of its own, which the sweeper must leave alone."""
    check_a_job(gateway)
