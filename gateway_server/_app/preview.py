"""Shows what a backend would submit for a user's request, without starting anything."""

from collections.abc import Mapping
from typing import Any

from .._config import Site
from .._errors import Invalid
from .._model import DEFAULT_GROUP
from .._services import Admission
from ..backends import Launch, Member, Role, Shape
from ..models import User

_CLUSTER = "0123456789abcdef"


async def job_script(site: Site, user: User, options: Mapping[str, Any], role: Role) -> str:
    admission = Admission(site.backends, site.engines, site.gateway.max_workers_per_cluster)
    admitted = await admission.admit(user, options)
    group, name = (DEFAULT_GROUP, "worker-1") if role is Role.WORKER else (None, "scheduler")
    spec = admitted.spec.member(group)
    member = Member(f"{_CLUSTER}-{name}", role, _CLUSTER, user.name, group, spec.settings)
    launch = Launch(member, Shape(spec.resources, {}, "launcher.py", spec.settings), {})
    if (script := site.backends[admitted.backend].backend.preview(launch)) is None:
        raise Invalid(f"The backend {admitted.backend!r} submits no job script.")
    return script
