import hashlib
from collections.abc import Sequence

from cryptography.fernet import Fernet, InvalidToken, MultiFernet

from .._errors import Damaged


class Sealer:
    """Encrypts with the first key and decrypts with any, so that keys can rotate."""

    def __init__(self, keys: Sequence[str]) -> None:
        """Raises `ValueError` if a key is not 32 bytes in base64, of either alphabet."""
        keys = [key.strip().replace("+", "-").replace("/", "_") for key in keys]
        ciphers = [Fernet(key) for key in keys]
        self.fingerprints = [hashlib.sha256(key.encode()).hexdigest()[:16] for key in keys]
        self._current = ciphers[0]
        self._all = MultiFernet(ciphers)

    @staticmethod
    def new_key() -> str:
        return Fernet.generate_key().decode()

    def seal(self, data: bytes) -> bytes:
        return self._all.encrypt(data)

    def open(self, sealed: bytes) -> bytes:
        try:
            return self._all.decrypt(sealed)
        except (InvalidToken, ValueError):
            raise Damaged(
                "That is damaged in the gateway's database. Only a backup could bring it back."
            ) from None

    def reseal(self, sealed: bytes) -> bytes:
        return self._all.rotate(sealed)

    def can_open(self, sealed: bytes, *, with_current_key: bool = False) -> bool:
        try:
            (self._current if with_current_key else self._all).decrypt(sealed)
        except (InvalidToken, ValueError):
            return False
        return True
