"""Turns a `SparkApplication` manifest into a request for a job."""

from .application import manifest_request

__all__ = ["manifest_request"]
