"""Dask's agent, which is preloaded into the scheduler. It needs what `distributed` needs."""
