"""Setting and listing secrets. No method returns a value to a caller."""

from collections.abc import Sequence

from .._errors import Invalid, NoSecret, OlderReplica, TooLarge
from .._model import LARGEST_SECRET, SecretName, SecretUse, SecretValue
from .._registry import AuditEntry, Registry, StoredSecret
from .._units import format_size
from ..models import User
from .permissions import require_admin


class Secrets:
    def __init__(self, registry: Registry, most: int) -> None:
        self._secrets, self._most = registry.secrets, most

    async def of(self, user: User, owner: str) -> list[StoredSecret]:
        """List the owner's secrets and those of the user's groups. An admin gets all groups'."""
        return await self._secrets.of(owner, None if user.admin else user.groups)

    async def set(self, user: User, given: str, value: bytes) -> StoredSecret:
        name = _changeable(user, given)
        if not value:
            raise Invalid("A secret's value cannot be empty.")
        if len(value) > LARGEST_SECRET:
            raise TooLarge(f"A secret may take {format_size(LARGEST_SECRET)}.")
        owner = None if name.group else user.name
        entry = AuditEntry(user.name, "secret_set", f"Set the secret {name}.", owner)
        return await self._secrets.put(user.name, name, value, self._most, entry)

    async def delete(self, user: User, given: str, owner: str) -> SecretName:
        name = _changeable(user, given)
        message = f"Deleted the secret {name}."
        entry = AuditEntry(user.name, "secret_deleted", message, None if name.group else owner)
        if not await self._secrets.remove(owner, name, entry):
            raise NoSecret(f"There is no secret {name}.")
        return name


async def secret_values(
    registry: Registry, user: User, uses: Sequence[SecretUse]
) -> tuple[SecretValue, ...]:
    """Return the values of the secrets that a request names, or raise a `Refusal`."""
    if uses and registry.replicas.has_older:
        raise OlderReplica("Secrets need all of the gateway's replicas upgraded.")
    variables = [use.variable for use in uses]
    if twice := {variable for variable in variables if variables.count(variable) > 1}:
        raise Invalid(f"Two secrets would go into the variable {min(twice)}.")
    return await registry.secrets.values(user.name, user.groups, uses)


def _changeable(user: User, given: str) -> SecretName:
    name = SecretName.parse(given)
    if name.group:
        require_admin(user, "change a group's secrets")
    return name
