"""Spark, whose users work through Spark Connect or submit applications as jobs."""

from .engine import SparkConnection, SparkEngine

__all__ = ["SparkConnection", "SparkEngine"]
