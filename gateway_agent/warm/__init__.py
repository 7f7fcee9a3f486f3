"""Runs Dask's commands in a process that has loaded Dask already, or in a fork of one."""
