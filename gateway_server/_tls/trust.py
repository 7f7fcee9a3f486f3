import asyncio
import functools
import ssl
import tempfile

from .issue import Credentials, GatewayIdentity, KeyPair


async def scheduler_context(credentials: Credentials) -> ssl.SSLContext:
    """Return a context that trusts only this cluster, and presents its client certificate."""
    return await asyncio.to_thread(_scheduler_context, credentials)


@functools.lru_cache(maxsize=256)
def _scheduler_context(credentials: Credentials) -> ssl.SSLContext:
    return _presenting(credentials.client, ssl.create_default_context(cadata=credentials.ca))


def agents_context(identity: GatewayIdentity) -> ssl.SSLContext:
    return _presenting(identity.server, ssl.create_default_context(ssl.Purpose.CLIENT_AUTH))


def _presenting(pair: KeyPair, context: ssl.SSLContext) -> ssl.SSLContext:
    # The ssl module takes a key from a file only.
    with tempfile.NamedTemporaryFile("w") as file:
        file.write(pair.certificate + pair.key)
        file.flush()
        context.load_cert_chain(file.name)
    return context
