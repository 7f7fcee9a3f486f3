"""Finds the server name in the first bytes of a TLS connection (RFC 8446 and RFC 6066)."""

HANDSHAKE = 22
"""The first byte of every TLS connection."""

LARGEST = 32 * 1024

_RECORD_HEADER = 5
_MESSAGE_HEADER = 4
_CLIENT_HELLO = 1
_SERVER_NAME = 0
_HOST_NAME = 0


class Incomplete(Exception):
    def __init__(self, needed: int) -> None:
        self.needed = needed
        """How many bytes, in all, to try again with."""


def server_name(data: bytes) -> str | None:
    """Return the server name in lower case, or None if `data` has none or is no ClientHello.

    Raise `Incomplete` if more bytes are needed to tell.
    """
    try:
        return _name_in(_Reader(_hello(data)))
    except ValueError:
        return None


def _hello(data: bytes) -> bytes:
    """Return the body of the first handshake message, which may span several records."""
    message, position = bytearray(), 0
    while len(message) < _MESSAGE_HEADER + int.from_bytes(message[1:_MESSAGE_HEADER]):
        if data[position : position + 1] not in (b"", bytes([HANDSHAKE])):
            raise ValueError("not a handshake record")
        start = position + _RECORD_HEADER
        length = int.from_bytes(data[start - 2 : start]) if len(data) >= start else 0
        position = start + length
        if position > LARGEST:
            raise ValueError("too large")
        if position > len(data):
            raise Incomplete(position)
        message += data[start:position]
    if message[0] != _CLIENT_HELLO:
        raise ValueError("not a ClientHello")
    return _Reader(bytes(message[1:])).vector(3).rest()


def _name_in(hello: "_Reader") -> str | None:
    hello.take(2 + 32)  # version, random
    hello.vector(1)  # session id
    hello.vector(2)  # cipher suites
    hello.vector(1)  # compression methods
    extensions = hello.vector(2)
    while extensions:
        kind, extension = extensions.number(2), extensions.vector(2)
        if kind == _SERVER_NAME and (names := extension.vector(2)).number(1) == _HOST_NAME:
            return names.vector(2).rest().decode("ascii").lower()
    return None


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._data, self._position = data, 0

    def __bool__(self) -> bool:
        return self._position < len(self._data)

    def take(self, count: int) -> bytes:
        start, self._position = self._position, self._position + count
        if self._position > len(self._data):
            raise ValueError("a field runs past its end")
        return self._data[start : self._position]

    def rest(self) -> bytes:
        return self._data[self._position :]

    def number(self, width: int) -> int:
        return int.from_bytes(self.take(width))

    def vector(self, width: int) -> "_Reader":
        """Read a field that begins with its own length."""
        return _Reader(self.take(self.number(width)))
