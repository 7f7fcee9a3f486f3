"""What travels to a cluster and runs on its Python. None of it is public.

Dask's agent needs what `distributed` needs; Spark's agent and a job's driver, only the standard
library. The gateway and the client import their own ends of the protocols from here.
"""
