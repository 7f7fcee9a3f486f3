"""Reads a backend's `warm_pools`."""

import re
import time
from collections.abc import Mapping
from typing import Any

from .._errors import Invalid, StartupError
from .._model import Timetable, WarmPool
from .._text import shown, suggestion
from ..backends import Backend, Role
from ..models import InvalidUserName, User
from ..traits import Names

_KEYS = "schedulers", "workers", "options", "during", "timezone", "user", "groups"
_MOST_SPARES = 1000


def warm_pools(name: str, backend: Backend) -> list[WarmPool]:
    if backend.warm_pools and not backend._keeps_spares:
        advice = " Its members start warm without one." if backend.kind == "local" else ""
        raise StartupError(f"The backend {name!r} cannot keep a warm pool.{advice}")
    pools = []
    for pool, entry in backend.warm_pools.items():
        try:
            pools.append(_pool(str(pool).strip().lower(), entry))
        except (Invalid, InvalidUserName, ValueError) as error:
            raise StartupError(f"In warm_pools[{shown(pool)}]: {error}") from None
    if len({pool.name for pool in pools}) < len(pools):
        raise StartupError("Two of the warm_pools have names that differ only in letter case.")
    return pools


def _pool(name: str, entry: object) -> WarmPool:
    if not re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,30}[a-z0-9])?", name):
        raise Invalid("A pool's name has up to 32 letters, digits and inner hyphens.")
    if not isinstance(entry, Mapping):
        raise Invalid("A pool is a dict, such as {'schedulers': 1, 'workers': 4}.")
    given = {str(key).strip().lower(): value for key, value in entry.items()}
    for key in given.keys() - set(_KEYS):
        raise Invalid(f"A pool has no setting {shown(key)}.{suggestion(key, _KEYS)}")
    if not isinstance(options := given.get("options") or {}, Mapping):
        raise Invalid("options is a dict of what a user would give `new_cluster`.")
    try:
        groups = Names().parse(given.get("groups") or [])
    except ValueError as error:
        raise Invalid(f"groups {error}.") from None
    user = User(str(given.get("user") or "warm-pool"), groups)
    sizes = {role: _size(f"{role}s", given.get(f"{role}s", 0)) for role in Role}
    return WarmPool(name, sizes, dict(options), user, _during(given))


def _size(key: str, value: object) -> int:
    if not (text := str(value).strip()).isdecimal() or int(text) > _MOST_SPARES:
        raise Invalid(f"{key} takes a whole number up to {_MOST_SPARES:,}, not {shown(value)}.")
    return int(text)


def _during(given: Mapping[str, Any]) -> Timetable | None:
    zone = str(given["timezone"]) if given.get("timezone") else None
    if not given.get("during"):
        if zone:
            raise Invalid("timezone is for `during`, which is not set.")
        return None
    timetable = Timetable.parse(str(given["during"]), zone, time.time())
    # As a schedule, '0 8 * * *' would be natural. Here it would keep a pool for one minute a day.
    if timetable.cron.split()[0] != "*":
        raise Invalid(
            "during is cron text that matches every minute in which the pool is kept, so it "
            "begins with *. For example, '* 8-17 * * mon-fri' is 08:00 to 18:00 on weekdays."
        )
    return timetable
