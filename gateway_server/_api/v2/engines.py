"""The engines on offer."""

from ...models import User
from ..context import Context
from ..models.engines import EngineList, EngineReport
from ..routing import Routes

routes = Routes("/api/v2")


@routes.add("GET", "/engines")
async def list_engines(context: Context, user: User) -> EngineList:
    """What a cluster can run."""
    backends = await context.backends.known_to(user)
    reports = [
        EngineReport(
            name=engine.name,
            title=engine.title,
            backends=[one.name for one in backends if engine.name in one.latest.engines],
            several_groups=engine.takes_several_groups,
            spans_backends=engine.spans_backends,
            connect=engine.connect_example(is_for_job=False),
            connect_to_job=engine.connect_example(is_for_job=True),
        )
        for engine in context.engines
    ]
    return EngineList(items=reports)
