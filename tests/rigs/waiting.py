import asyncio
import inspect
import socket
import time


def until(condition, timeout=60):
    began = time.monotonic()
    while not (result := condition()):
        waited = time.monotonic() - began
        assert waited < timeout, f"Still false after {timeout} s: {_source(condition)}"
        time.sleep(min(0.03 + waited / 10, 0.3))  # Asking takes time from what is waited for.
    return result


async def eventually(condition, timeout=30):
    deadline = time.monotonic() + timeout
    while True:
        result = condition()
        if result := await result if inspect.isawaitable(result) else result:
            return result
        assert time.monotonic() < deadline, f"Still false after {timeout} s: {_source(condition)}"
        await asyncio.sleep(0.01)


def _source(function):
    return inspect.getsource(function).strip()


_handed_out = set()


def free_port():
    """Below the ephemeral range, so that no outgoing connection takes it during a restart."""
    for port in range(20000 + time.monotonic_ns() % 9000, 32000):
        with socket.socket() as probe:
            if port not in _handed_out and probe.connect_ex(("127.0.0.1", port)) != 0:
                _handed_out.add(port)
                return port
    raise RuntimeError("No free port")


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
