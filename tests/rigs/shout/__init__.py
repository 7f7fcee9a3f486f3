"""A third engine, of which the gateway, its client and its agent know nothing.

Its workers turn a line of text into capitals. `server` and `client` are its parts for those two,
and `agent` travels to its clusters.
"""
