"""HTTP requests and resumable streams to a gateway, and the thread that runs them."""
