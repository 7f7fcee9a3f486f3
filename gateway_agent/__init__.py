"""What travels to a cluster and runs on its Python, which may be as old as 3.9. None is public.

The modules here are what all engines share, and need only the standard library: `launcher` starts
every member, and `agent` is the loop that talks to the gateway. Each engine has a folder, and a
job's driver has `job`. The gateway and the client import their ends of the protocols from here.
"""
