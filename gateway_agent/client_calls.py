"""What the client imports of `dask.client_calls`."""

from .dask.client_calls import WAIT_TOPIC

__all__ = ["WAIT_TOPIC"]
