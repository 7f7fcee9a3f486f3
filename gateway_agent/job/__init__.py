"""A job's driver: it fetches its orders, runs the user's program, and reports how that ended."""
