apiVersion: v2
name: cluster-gateway
description: One address at which a team gets its own Dask clusters
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.27.0-0"
