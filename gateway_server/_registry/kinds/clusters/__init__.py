"""Clusters, and the runs of jobs. Each has rows in several tables."""

from .kind import RequestKey, StoredClusters

__all__ = ["RequestKey", "StoredClusters"]
