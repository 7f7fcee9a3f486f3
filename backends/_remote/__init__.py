"""Members that run as a shell script, in a directory that the gateway cannot reach by itself.

The batch queues and SSH share this. `commands.py` and `keeper.py` run over there, on Python 3.9.
"""
