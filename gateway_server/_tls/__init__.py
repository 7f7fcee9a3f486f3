"""Each cluster's own certificate authority, and the gateway's side of its connections."""

from .issue import (
    GATEWAY_NAME,
    SCHEDULER_NAME,
    SERVER_NAME_PREFIX,
    Credentials,
    GatewayIdentity,
    KeyPair,
    issue_credentials,
    issue_gateway_identity,
)
from .trust import agents_context, scheduler_context

__all__ = [
    "GATEWAY_NAME",
    "SCHEDULER_NAME",
    "SERVER_NAME_PREFIX",
    "Credentials",
    "GatewayIdentity",
    "KeyPair",
    "agents_context",
    "issue_credentials",
    "issue_gateway_identity",
    "scheduler_context",
]
