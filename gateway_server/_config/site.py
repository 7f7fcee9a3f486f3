"""A checked configuration. Building it writes nothing and opens no port."""

import ssl
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from traitlets import TraitError
from traitlets.config import Config

from .._engines import Engines
from .._errors import StartupError
from .._http_client import HttpClient
from .._model import ConfiguredBackend, CostRules, JobLimits, QuotaRules, SoftwareRules
from .._registry import Sealer
from .._services import NotificationRules
from ..auth import Authenticator, SimpleAuthenticator
from . import compat, plugins
from .backends import backend_entries, build_backend, check_backend
from .blob_storage import BlobStorage
from .costs import Costs
from .digests import digest_of, setting_digests
from .engines import build_engines
from .groups import misspelt_groups
from .names import check_names, sections_of
from .notifications import Notifications
from .overrides import check_authenticator, unused_backend_methods
from .quotas import Quotas
from .safety import check_safety, lacks_password, shared_password
from .sections import Address, DaskGateway, Proxy
from .software import Software


@dataclass(frozen=True, slots=True)
class Https:
    context: ssl.SSLContext
    file: Path


@dataclass(frozen=True, slots=True)
class Site:
    gateway: DaskGateway
    proxy: Proxy
    blob_storage: BlobStorage
    software: SoftwareRules
    notifications: NotificationRules
    address: Address
    https: Https | None
    sealer: Sealer | None
    """This is None if the key is kept in the state directory."""
    authenticators: dict[str, Authenticator]
    quotas: QuotaRules
    costs: CostRules
    backends: dict[str, ConfiguredBackend]
    engines: Engines
    warnings: list[str]
    digests: dict[str, str]
    """Of the settings as they were read. A handler may write to `c` afterwards."""
    class_digests: dict[type, str]
    """Of the plug-ins' classes as they were read. Their code may change their data afterwards."""
    read_at: float
    read_again: "Callable[[], Site] | None" = None
    """It blocks."""

    @property
    def job_limits(self) -> JobLimits:
        return JobLimits(
            running=self.gateway.max_running_jobs,
            unfinished=self.gateway.max_unfinished_jobs,
            storage=self.gateway.max_job_storage,
            files=self.gateway.max_job_files_size,
            result=self.gateway.max_job_result_size,
            outputs=self.gateway.max_job_outputs_size,
        )

    @property
    def shared_password(self) -> SimpleAuthenticator | None:
        return shared_password(self.authenticators.values())

    @property
    def needs_generated_password(self) -> bool:
        return self.shared_password is not None and lacks_password(self.shared_password)


def build_site(config: Config) -> Site:
    # traitlets would only warn of an unknown name and go on. We report it ourselves, and stop.
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Config option")
            return _build_site(config)
    except TraitError as error:
        raise StartupError(str(error)) from None


def _build_site(config: Config) -> Site:
    notes = compat.translate(config)
    digests = setting_digests(config)
    gateway, proxy = DaskGateway(config=config), Proxy(config=config)
    authenticators, entries = _authenticators(gateway), backend_entries(gateway)
    quotas = Quotas(config=config).rules(entries)
    backends = {
        name: build_backend(name, cls, own, gateway, quotas) for name, (cls, own) in entries.items()
    }
    instances = [configured.backend for configured in backends.values()]
    engines = build_engines(config, instances)
    plugged_in = [*authenticators.values(), *instances, *engines]
    classes = [
        DaskGateway,
        Proxy,
        Quotas,
        Costs,
        BlobStorage,
        Software,
        Notifications,
        *map(type, plugged_in),
    ]
    classes.append(type(HttpClient(config=config)))  # Making an `HttpClient` checks its values.
    notes += check_names(config, sections_of(classes + [b.cluster_config_class for b in instances]))
    for configured in backends.values():
        notes += unused_backend_methods(type(configured.backend))
        check_backend(
            configured, gateway.max_workers_per_cluster, is_one_of_several=len(backends) > 1
        )
    for authenticator in authenticators.values():
        check_authenticator(type(authenticator))
        authenticator._check_settings()
    costs = Costs(config=config).rules(entries)
    notes += misspelt_groups(quotas, costs, authenticators.values())
    blob_storage = BlobStorage(config=config)
    blob_storage.s3_store("check")  # Making one checks its settings.
    assert proxy.address is not None
    check_safety(gateway, proxy.address, authenticators.values(), backends.values())
    return Site(
        gateway,
        proxy,
        blob_storage,
        Software(config=config).rules(),
        Notifications(config=config).rules(),
        proxy.address,
        _https(proxy),
        _sealer(gateway),
        authenticators,
        quotas,
        costs,
        backends,
        engines,
        notes,
        digests,
        {type(one): digest_of(type(one)) for one in plugged_in},
        time.time(),
    )


def _authenticators(gateway: DaskGateway) -> dict[str, Authenticator]:
    if gateway.authenticators and "authenticator_class" in gateway.config["DaskGateway"]:
        raise StartupError("Set c.DaskGateway.authenticators or authenticator_class, not both.")
    named = gateway.authenticators or [gateway.authenticator_class]
    return {
        cls.__name__.lower().removesuffix("authenticator") or "site": cls(config=gateway.config)
        for cls in (plugins.find_class(Authenticator, one) for one in named)
    }


def _https(proxy: Proxy) -> Https | None:
    if not (proxy.tls_cert or proxy.tls_key):
        return None
    if not (proxy.tls_cert and proxy.tls_key):
        raise StartupError("HTTPS needs both c.Proxy.tls_cert and c.Proxy.tls_key.")
    certificate, key = Path(proxy.tls_cert).expanduser(), Path(proxy.tls_key).expanduser()
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key, password="")
        return Https(context, certificate.absolute())
    except (OSError, ValueError) as error:
        raise StartupError(f"Cannot use {certificate} and {key} for HTTPS: {error}") from None


def _sealer(gateway: DaskGateway) -> Sealer | None:
    try:
        return Sealer(gateway.db_encrypt_keys) if gateway.db_encrypt_keys else None
    except (TypeError, ValueError):
        raise StartupError(
            "Each of db_encrypt_keys is 32 bytes in base64, as from `openssl rand -base64 32`."
        ) from None
