"""A Spark cluster's secrets. They follow from its client key, so whoever may use it has them."""

from __future__ import annotations

import base64
import hashlib
import hmac
from typing import NamedTuple


class Keys(NamedTuple):
    rpc: str
    connect: str
    pages: str

    @classmethod
    def of(cls, client_key: str) -> Keys:
        root = client_key.strip().encode()
        return cls(*(hmac.new(root, use.encode(), "sha256").hexdigest() for use in cls._fields))

    @property
    def pages_authorization(self) -> str:
        """The header that Spark's JWSFilter wants: any JSON Web Token signed with `pages`."""
        signed = b".".join(map(_encoded, (b'{"alg":"HS256"}', b'{"sub":"gateway"}')))
        signature = hmac.digest(base64.urlsafe_b64decode(self.pages), signed, hashlib.sha256)
        return f"Bearer {signed.decode()}.{_encoded(signature).decode()}"


def _encoded(data: bytes) -> bytes:
    return base64.urlsafe_b64encode(data).rstrip(b"=")
