"""The gateway's private directory."""

import contextlib
import json
import logging
import os
import secrets
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from .._errors import StartupError, Unavailable, WrongKey
from .._registry import DatabaseUrl, Registry, Sealer, rescued_copy

log = logging.getLogger(__name__)


def default_database(state_directory: str) -> DatabaseUrl:
    return DatabaseUrl(Path(state_directory).expanduser().absolute() / "gateway.db")


class StateDirectory:
    def __init__(self, path: str) -> None:
        self.path = Path(path).expanduser().absolute()
        self.password_file = self.path / "password"
        self._connection_file = self.path / "connection.json"
        self.database = default_database(path)
        self._files: dict[Path, str] = {}
        """The files that the next start or this account's clients need, in case they are deleted.
        """
        try:
            self.path.mkdir(0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise StartupError(f"Cannot make {self.path}: {error.strerror}.") from None
        if self.path.stat().st_uid != os.geteuid():
            raise StartupError(f"The state directory {self.path} belongs to another account.")

    def password(self) -> str:
        password = self._read_or_create(self.password_file, lambda: secrets.token_hex(24))
        del self._files[self.password_file]  # Deleting it is how an admin gets a new one.
        return password

    async def open_registry(self, database: DatabaseUrl, sealer: Sealer | None) -> Registry:
        """Open the registry. Without a `sealer`, the key is the one in this directory."""
        key_file, marker = self.path / "encryption-key", self.path / "database-in-use"
        is_key_new = sealer is None and not key_file.exists()
        sealer, if_new = sealer or self._sealer(key_file), None
        if marker.exists() and marker.read_text().strip() == str(database):
            if_new = (
                "The database is empty, though this gateway has used it before. Restore it from a "
                f"backup{_or_rescued(database)}. "
                f"To start anew, without its clusters and jobs, delete {marker}."
            )
        opened = database.database()
        with blamed_on(database):
            try:
                registry = await Registry.open(opened, sealer, if_new)
            except WrongKey:
                if not is_key_new:
                    raise
                key_file.unlink()  # At the next start, this new key would pass for the right one.
                raise StartupError(
                    f"Its key, {key_file}, is missing. Restore that from a backup, or put "
                    "the key in c.DaskGateway.db_encrypt_keys."
                ) from None
        if not database.is_in_memory:
            self._files[marker] = f"{database}\n"
            # A full disk must not keep the gateway from starting.
            with contextlib.suppress(StartupError):
                _write(marker, self._files[marker])
        return registry

    async def restore(self) -> None:
        """Write deleted files again, since this process may hold the only copy of the key."""
        for path, text in self._files.items():
            try:
                if not path.exists():
                    self.path.mkdir(0o700, parents=True, exist_ok=True)
                    _write(path, text)
                    log.warning("%s was missing, and has been written again", path)
            except (OSError, StartupError) as error:
                raise Unavailable(str(error)) from None

    def announce(self, address: str, password: str | None, ca_file: str | None) -> None:
        """Tell this account's clients where and how to log in."""
        text = json.dumps({"address": address, "password": password, "ca_file": ca_file})
        if self._files.get(self._connection_file) != text:
            self._files[self._connection_file] = text
            _write(self._connection_file, text)

    def withdraw(self) -> None:
        """Undo `announce`. A file with other text is another replica's."""
        text = self._files.pop(self._connection_file, None)
        with contextlib.suppress(FileNotFoundError):
            if self._connection_file.read_text() == text:
                self._connection_file.unlink()

    def _sealer(self, path: Path) -> Sealer:
        try:
            return Sealer([self._read_or_create(path, Sealer.new_key)])
        except ValueError:
            raise StartupError(f"{path} does not hold a key. Restore it from a backup.") from None

    def _read_or_create(self, path: Path, make: Callable[[], str]) -> str:
        if not path.exists():
            # A link fails where a rename would overwrite, so of replicas that start together the
            # first one's file stands.
            with contextlib.suppress(FileExistsError):
                _write(path, make() + "\n", os.link)
        self._files[path] = path.read_text()
        return self._files[path].strip()


@contextlib.contextmanager
def blamed_on(database: DatabaseUrl) -> Iterator[None]:
    try:
        yield
    except (StartupError, Unavailable) as error:
        raise StartupError(f"{database}: {error}") from None


def _or_rescued(database: DatabaseUrl) -> str:
    if not (database.path and (copy := rescued_copy(database.path)).exists()):
        return ""
    return f", or from {copy}, which was rescued on {time.ctime(copy.stat().st_mtime)}"


def _write(path: Path, text: str, put: Callable[[str, Path], None] = os.replace) -> None:
    """Write the file whole or not at all, and readable by this account alone."""
    try:
        with tempfile.TemporaryDirectory(dir=path.parent) as directory:
            with tempfile.NamedTemporaryFile("w", dir=directory, delete=False) as file:
                file.write(text)
                file.flush()
                os.fsync(file.fileno())
            put(file.name, path)
    except FileExistsError:
        raise
    except OSError as error:
        raise StartupError(f"Cannot write {path}: {error.strerror}.") from None
