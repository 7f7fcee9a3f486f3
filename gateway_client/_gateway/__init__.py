"""`Gateway` and `GatewayCluster`, the objects that a program starts from."""

from .gateway import Gateway, GatewayCluster

__all__ = ["Gateway", "GatewayCluster"]
