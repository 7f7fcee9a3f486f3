"""Spark's standalone cluster: the agent beside its master, its workers, and their settings."""
