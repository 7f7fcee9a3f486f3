"""The time of one decision of the allocator."""

import random
import time

from gateway_server._allocator import Pool, Site, Standing, Want, allocate
from gateway_server._model import Amounts, Fairness

from .tools import judge, show

_WANTS, _CORES, _GIB = 10_000, 10_000, 1024**3
_TEAMS = "ml", "geo", "bio"


def allocation(rounds: int) -> None:
    """One decision over 10,000 waiting requests, each under three quotas"""
    for users, free in ((50, 0), (50, 1000), (1000, 1000)):
        asked, times = _full_site(users, free), []
        for _ in range(rounds):
            began = time.perf_counter()
            allocate(*asked)
            times.append((time.perf_counter() - began) * 1000)
        judge("in ms", show(f"{users} users, {free} cores free", times, "ms"), most=100)


def _full_site(users: int, free: int) -> tuple[list[Want], Site, Standing]:
    def pool(cores: int, used: int) -> Pool:
        limits = {"cores": cores, "memory": 4 * _GIB * cores}
        return Pool(limits, Amounts(cores=used, memory=4 * _GIB * used))

    chance, used = random.Random(1), _CORES - free
    accounts = [(_TEAMS[number % 3], f"user{number}") for number in range(users)]
    pools = {"backend:main": pool(_CORES, used)}
    pools |= {f"group:{team}": pool(_CORES // 2, used // 3) for team in _TEAMS}
    pools |= {f"user:{user}": pool(500, used // users) for _, user in accounts}
    wants = []
    for number in range(_WANTS):
        (team, user), cores = chance.choice(accounts), chance.choice([1, 2, 4, 16, 64])
        amounts = Amounts(cores=cores, memory=chance.randint(1, 4) * _GIB * cores)
        needs = tuple((key, amounts) for key in (f"user:{user}", f"group:{team}", "backend:main"))
        rank = chance.randint(-1, 1), number
        wants.append(Want(str(number), user, team, needs, cores / _CORES, rank, -number))
    recent = {account: chance.random() / users for account in accounts}
    return wants, Site(0, pools), Standing(Fairness({"ml": 2}), recent)
