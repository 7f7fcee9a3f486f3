"""A standalone Spark cluster. Its master is the cluster's scheduler."""

from .engine import SparkEngine

__all__ = ["SparkEngine"]
