"""Creating a cluster, waiting for it, and keeping a session with it open."""
