from tests.rigs.jobs import check_a_job


def test_a_dask_job(gateway):
    assert check_a_job(gateway)["uid"] == 1000
