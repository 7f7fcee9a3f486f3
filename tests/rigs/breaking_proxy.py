"""A TCP proxy on loopback that fails transfers on purpose."""

import asyncio
import contextlib


class BreakingProxy:
    """It breaks a connection each time that `every` more bytes have passed.

    It can also refuse a large PUT, as nginx would, and drop `Range`, as the first release does.
    """

    def __init__(self, port):
        self.port, self.total, self._since_break = port, 0, 0
        self.every = self.largest_body = float("inf")
        self.hides_ranges = False

    @contextlib.asynccontextmanager
    async def running(self):
        server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        with contextlib.closing(server):
            yield self

    async def _serve(self, reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.port)
        copies = self._copy(reader, far_writer, writer), self._copy(far_reader, writer, None)
        with contextlib.suppress(ConnectionError):
            await asyncio.gather(*copies)

    async def _copy(self, reader, writer, back):
        with contextlib.closing(writer):
            while data := await reader.read(64 * 1024):
                self.total += len(data)
                self._since_break += len(data)
                if self._since_break > self.every:
                    self._since_break = 0
                    return
                if back and (size := _body_size(data)) > self.largest_body:
                    await reader.readexactly(size - len(data.partition(b"\r\n\r\n")[2]))
                    back.write(b"HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n")
                    continue
                writer.write(data.replace(b"\nRange:", b"\nOther:") if self.hides_ranges else data)
                await writer.drain()


def _body_size(data):
    is_head = data.startswith(b"PUT ")
    return int(data.partition(b"Content-Length: ")[2].split()[0]) if is_head else 0
