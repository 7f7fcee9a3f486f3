"""What a spare runs. It holds its own secret, and nothing of any cluster."""

import json

from gateway_agent.warm.messages import ORDER_FILE, SpareOrder

from .._model import ApiAddress, Spare
from ..backends import Shape, WarmUp
from .members import AGENT_SOURCES, AgentArchive, link_to

# A spare that no gateway has answered for this long ends itself.
_ORPHAN_TIMEOUT = 600


def spare_shape(spare: Spare, secret: str, warm_up: WarmUp, api: ApiAddress) -> Shape:
    order: SpareOrder = {
        "link": link_to(api, secret, "", _ORPHAN_TIMEOUT),
        "name": spare.key,
        "function": warm_up.function,
        "environment": dict(warm_up.environment),
    }
    files = {
        "spare.py": AGENT_SOURCES["warm/spare_script.py"],
        "agent.zip": AgentArchive({}).archive,
        ORDER_FILE: json.dumps(order).encode(),
    }
    return Shape(spare.resources, files, "spare.py", spare.settings, warm_up)
