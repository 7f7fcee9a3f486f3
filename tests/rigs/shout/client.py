import socket
import ssl
import tempfile

from gateway_client._engines import Connection, Engine
from gateway_client._transport.background import background


class ShoutConnection(Connection):
    sockets = ()

    def open(self):
        """Return a TLS socket to the scheduler, through the gateway's port."""
        access = self.access
        context = ssl.create_default_context(cadata=access.chain)
        with tempfile.NamedTemporaryFile("w") as identity:
            print(access.chain, access.key, sep="\n", file=identity, flush=True)
            context.load_cert_chain(identity.name)
        if access.settings.is_resumable:
            plain = background().run(access.streams.open)
        else:
            host, port = access.settings.proxy_address.rpartition("/")[2].split(":")
            plain = socket.create_connection((host, int(port)))
        plain.settimeout(60)
        self.sockets += (context.wrap_socket(plain, server_hostname=access.server_name),)
        return self.sockets[-1]

    async def close(self, *, is_running):
        for one in self.sockets:
            one.close()


class ShoutEngine(Engine):
    name = "shout"
    connection_class = ShoutConnection
    connect_with = "shout.connect(cluster)"
    arguments = "times", "volume"


def connect(cluster):
    return cluster._connection(ShoutConnection).open()


def shout(scheduler, text):
    """Return the member that answers, and its answer."""
    scheduler.sendall(f"{text}\n".encode())
    with scheduler.makefile() as answers:
        return tuple(answers.readline().strip().split(" ", 1))
