from datetime import datetime
from typing import Annotated

from pydantic import Field

from ..._model import SecretUse
from .common import Reply, Request

_Uses = Annotated[list[str] | dict[str, str], Field(max_length=100)]


class WithSecrets(Request):
    secrets: _Uses = Field(default_factory=list)
    """The names of secrets, each of which becomes the variable of that name, or a mapping from
    variables to names. A group's secret is written `GROUP/NAME`."""
    secret_files: _Uses = Field(default_factory=list)
    """The same, but each becomes a file, and its variable holds the file's path."""

    def secret_uses(self) -> tuple[SecretUse, ...]:
        uses = []
        for given, as_file in ((self.secrets, False), (self.secret_files, True)):
            pairs = given.items() if isinstance(given, dict) else ((None, name) for name in given)
            uses += [SecretUse.parse(variable, name, as_file=as_file) for variable, name in pairs]
        return tuple(dict.fromkeys(uses))


class SecretQuery(Request):
    owner: str | None = None
    """For admins: whose secrets are meant."""


class SecretReport(Reply):
    name: str
    """`NAME` or, for a group's, `GROUP/NAME`."""
    set_at: datetime
    set_by: str


class SecretList(Reply):
    items: list[SecretReport]


class DeletedSecret(Reply):
    name: str
