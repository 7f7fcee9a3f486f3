from datetime import UTC, datetime

import pytest
from traitlets.config import Config

from gateway_backends.jobqueue import SlurmBackend
from gateway_backends.kubernetes import KubeBackend
from gateway_backends.local import UnsafeLocalBackend
from gateway_server._config.pools import warm_pools
from gateway_server._errors import StartupError
from gateway_server.backends import Role, State


def pools(settings, kind=KubeBackend):
    return warm_pools("it", kind(config=Config(Backend={"warm_pools": settings})))


def test_a_pool_is_read_as_people_type_it_and_follows_its_time_zone():
    typed = {" Workers ": " 4 ", "during": " *  8-17 * * MON-fri", "timezone": "asia/tokyo"}
    [pool] = pools({" Day ": typed})

    def size(day, hour, minute):
        return pool.size(
            Role.WORKER, datetime(2027, 1, day, hour, minute, 30, tzinfo=UTC).timestamp()
        )

    assert (pool.name, pool.sizes[Role.SCHEDULER]) == ("day", 0)
    assert [size(3, 22, 59), size(3, 23, 0), size(4, 8, 59), size(4, 9, 0)] == [0, 4, 4, 0]
    assert size(2, 3, 0) == 0, "It is a Saturday."


@pytest.mark.parametrize(
    ("pool", "message"),
    [
        (4, "A pool is a dict"),
        ({"worker": 4}, "Did you mean 'workers'"),
        ({"workers": -1}, "workers takes a whole number"),
        ({"workers": 10**6}, "up to 1,000"),
        ({"options": "large"}, "options is a dict"),
        ({"during": "0 8 * * *"}, r"begins with \*"),
        ({"during": "office hours"}, "five fields"),
        ({"timezone": "UTC"}, "which is not set"),
    ],
)
def test_a_mistake_names_its_pool(pool, message):
    with pytest.raises(StartupError, match=rf"warm_pools\['usual'\].*{message}"):
        pools({"usual": pool})


def test_a_backend_that_cannot_keep_spares_says_so():
    with pytest.raises(StartupError, match="start warm without one"):
        pools({"usual": {"workers": 1}}, UnsafeLocalBackend)


def test_a_subclass_with_a_start_of_its_own_gets_the_released_contract():
    class Mixin:
        async def start_member(self, launch): ...

    class OwnStart(KubeBackend):
        async def start_worker(self, worker): ...

    class OwnKind(KubeBackend):
        kind = "own"

    assert (OwnStart.starts_workers_from, OwnStart._keeps_spares) == (None, False)
    assert (OwnKind.starts_workers_from, OwnKind._keeps_spares) == (State.PENDING, True)
    assert type("Mixed", (Mixin, SlurmBackend), {}).starts_workers_from is None
    assert type("Mixed", (SlurmBackend, Mixin), {}).starts_workers_from is State.PENDING
