"""Refuses dangerous set-ups until the admin says that they are meant."""

from collections.abc import Collection, Iterable

from .._errors import StartupError
from .._model import ConfiguredBackend
from ..auth import Authenticator, SimpleAuthenticator
from ..backends import Identity
from .sections import Address, DaskGateway


def check_safety(
    gateway: DaskGateway,
    address: Address,
    authenticators: Collection[Authenticator],
    backends: Iterable[ConfiguredBackend],
) -> None:
    refusals = []
    simple = shared_password(authenticators)
    if simple and len(authenticators) > 1 and not simple.allow_impersonation:
        refusals.append(
            "With the shared password, anybody can claim the name of a user of the other "
            "authenticators. Drop it, or set c.SimpleAuthenticator.allow_impersonation = True."
        )
    if simple and len(authenticators) == 1 and (simple.admin_users or simple.admin_groups):
        refusals.append(
            "With a shared password, anybody can claim an admin's name. Instead of admin_users "
            "and admin_groups, set c.SimpleAuthenticator.admin_password."
        )
    if simple and lacks_password(simple) and (simple.password == "" or not address.is_loopback):
        refusals.append(
            "There is no password. Set c.SimpleAuthenticator.password or, to let everybody in, "
            "c.SimpleAuthenticator.allow_no_password = True."
        )
    for configured in backends:
        name, backend = configured.name, configured.backend
        identity = backend.identity
        if address.is_loopback and not (backend.on_gateway_host or backend.api_url):
            refusals.append(
                f"Schedulers on the backend {name!r} cannot reach a gateway that listens "
                "on loopback. Set c.Proxy.address, or c.Backend.api_url if a proxy leads there."
            )
        if identity is Identity.GATEWAY and not (address.is_loopback or gateway.allow_gateway_user):
            refusals.append(
                f"The gateway listens beyond loopback, and the backend {name!r} runs "
                "all users' code in one account, which can read every cluster's keys. Choose "
                "another backend or, if all users are trusted, set "
                "c.DaskGateway.allow_gateway_user = True."
            )
        if identity is Identity.REQUESTER and simple and not simple.allow_impersonation:
            refusals.append(
                f"The backend {name!r} runs code as the user who asks, and with a shared "
                "password anybody can claim any name. Choose another authenticator or set "
                "c.SimpleAuthenticator.allow_impersonation = True."
            )
    if refusals:
        raise StartupError("\n".join(refusals))


def shared_password(authenticators: Iterable[Authenticator]) -> SimpleAuthenticator | None:
    return next((one for one in authenticators if isinstance(one, SimpleAuthenticator)), None)


def lacks_password(authenticator: SimpleAuthenticator) -> bool:
    return not (authenticator.password or authenticator.allow_no_password)
