"""`Gateway` and `GatewayCluster`, the objects that a program starts from."""
