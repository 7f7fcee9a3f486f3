"""Joins a config that was read again with what a running gateway cannot change."""

from collections.abc import Iterator, Set
from dataclasses import dataclass, replace

from .._model import ConfiguredBackend
from ..auth import Authenticator
from .digests import entry_of
from .safety import check_safety
from .sections import DaskGateway
from .site import Site

RELOADED_OF_GATEWAY = (
    *("backend_class", "backends", "authenticator_class", "authenticators", "allow_gateway_user"),
    *("token_max_lifetime", "session_lifetime", "public_metrics", "allow_joining"),
    *("max_workers_per_cluster", "max_running_jobs", "max_unfinished_jobs"),
    *("max_schedules", "max_secrets"),
)
RELOADED_OF_BACKENDS = (
    *("cluster_options", "builtin_options", "concurrent_options", "cluster_config_class"),
    *("allowed_groups", "engines", "drained", "warm_pools", "spare_lifetime"),
)
RIGHTS = "admin_users", "admin_groups", "allowed_users", "allowed_groups", "groups"
"""The settings of an authenticator that need no new instance."""

_CERTIFICATE = "Proxy.tls_cert", "Proxy.tls_key"
_FIXED_SECTIONS = "Proxy", "BlobStorage", "Software", "Notifications", "HttpClient"


@dataclass(frozen=True, slots=True)
class Reloaded:
    site: Site
    """It has the running site's backends and authenticators, wherever those can stay."""
    changed: list[str]
    needs_restart: list[str]


def reloaded(running: Site, read: Site) -> Reloaded:
    """Raise `StartupError` if the two together would be unsafe."""
    names = running.digests.keys() | read.digests.keys()
    differing = {name for name in names if running.digests.get(name) != read.digests.get(name)}
    fixed = {name for name in differing if _is_fixed(name, running, read)}
    classes = running.class_digests | read.class_digests

    def is_same_class(old: object, new: object) -> bool:
        """A class that the config file defines is another object at each reading."""
        return classes[type(old)] == classes[type(new)]

    read = _with_terms_of_removed(running, read)
    backends, lost, of_lost = dict(read.backends), [], set[str]()
    for name, old in running.backends.items():
        new, policy = backends.get(name), replace(old.policy, quotas=read.quotas)
        if new and is_same_class(old.backend, new.backend):
            fixed |= differing.intersection(_fixed_settings(old))
            backends[name] = replace(new, backend=old.backend, reread=new.backend, policy=policy)
        else:
            what = "class" if new else "removal"
            lost.append(f"the {what} of the backend {name} (it keeps all its settings)")
            backends[name] = replace(old, policy=policy)
            of_lost |= {one for one in differing if one.startswith(entry_of(name))}
    authenticators = dict(read.authenticators)
    for name in running.authenticators.keys() & authenticators.keys():
        # An instance that stays keeps its caches, so logins go on while their provider is away.
        kept = running.authenticators[name]
        if is_same_class(kept, authenticators[name]) and differing.isdisjoint(_own_settings(kept)):
            authenticators[name] = kept
    for name in DaskGateway.class_trait_names(config=True):
        if name not in RELOADED_OF_GATEWAY:
            setattr(read.gateway, name, getattr(running.gateway, name))
    check_safety(read.gateway, running.address, read.authenticators.values(), backends.values())
    changed = differing - fixed - of_lost
    digests = {name: one for name, one in running.digests.items() if name not in changed}
    plugged_in = [*authenticators.values(), *(one.backend for one in backends.values())]
    site = replace(
        running,
        gateway=read.gateway,
        https=running.https and (read.https or running.https),
        authenticators=authenticators,
        quotas=read.quotas,
        costs=read.costs,
        backends=backends,
        warnings=read.warnings,
        digests=digests | {name: one for name, one in read.digests.items() if name in changed},
        class_digests={type(one): classes[type(one)] for one in plugged_in},
    )
    return Reloaded(site, _in_words(changed), [*_in_words(fixed), *lost])


def _with_terms_of_removed(running: Site, read: Site) -> Site:
    """A removed backend serves until the restart, and must not be free and unlimited meanwhile."""
    removed = running.backends.keys() - read.backends.keys()
    limits = {name: one for name, one in running.quotas.backends.items() if name in removed}
    prices = {name: one for name, one in running.costs.prices.items() if name in removed}
    quotas = replace(read.quotas, backends={**read.quotas.backends, **limits})
    backends = {
        name: replace(one, policy=replace(one.policy, quotas=quotas))
        for name, one in read.backends.items()
    }
    costs = replace(read.costs, prices={**read.costs.prices, **prices})
    return replace(read, quotas=quotas, backends=backends, costs=costs)


def _is_fixed(setting: str, running: Site, read: Site) -> bool:
    section, _, name = setting.partition("[")[0].partition(".")
    if setting in _CERTIFICATE:
        return not (running.https and read.https)
    if section == "DaskGateway":
        return name not in RELOADED_OF_GATEWAY
    engines = (base.__name__ for engine in running.engines for base in type(engine).__mro__)
    return section in (*_FIXED_SECTIONS, *engines)


def _fixed_settings(configured: ConfiguredBackend) -> Iterator[str]:
    backend = configured.backend
    for name in set(backend.trait_names(config=True)).difference(RELOADED_OF_BACKENDS):
        yield f"{entry_of(configured.name)}[{name!r}]"
        yield from (f"{section}.{name}" for section in backend.section_names())


def _own_settings(authenticator: Authenticator) -> Iterator[str]:
    for name in set(authenticator.trait_names(config=True)).difference(RIGHTS):
        yield from (f"{section}.{name}" for section in authenticator.section_names())


def _in_words(settings: Set[str]) -> list[str]:
    return [f"c.{name}" for name in sorted(settings)]
