"""Resolves a client's settings: its arguments come first, then Dask's `gateway.*` settings."""

from __future__ import annotations

import contextlib
import inspect
import json
import os
import pkgutil
import ssl
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any
from urllib.parse import SplitResult, urlsplit

from .._auth import TOKEN_VARIABLE, BasicAuth, GatewayAuth, JupyterHubAuth, KerberosAuth, TokenAuth
from .._errors import GatewayRequestError
from .dask_settings import dask_config
from .logins import saved_logins, state_directory
from .times import seconds
from .trust import CaFile, authorities, pinned_context, saved_authority, tls_context

_AUTH_TYPES = {
    "basic": BasicAuth,
    "jupyterhub": JupyterHubAuth,
    "kerberos": KerberosAuth,
    "token": TokenAuth,
}
_TRUE, _FALSE = ("true", "yes", "on", "1"), ("false", "no", "off", "0")
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


@dataclass(frozen=True)
class Settings:
    """All that is needed to talk to one gateway.

    A pickled `Gateway` holds this, so a new field goes last and has a default.
    """

    address: str
    public_address: str
    proxy_address: str
    auth: GatewayAuth
    is_saved_login: bool
    tls: ssl.SSLContext | bool
    http_proxy: str | None
    is_resumable: bool
    timeout: float
    retry_time: float
    start_timeout: float | None
    progress: bool | Callable[[str], object] | None
    max_header_size: int = 128 * 1024
    max_headers: int = 256
    authorities: str = ""
    """The certificates that `tls` was given, as PEM."""

    def __setstate__(self, state: dict[str, object] | list[object]) -> None:
        if isinstance(state, list):  # The first release pickled only the values, in their order.
            state = {field.name: value for field, value in zip(fields(self), state, strict=False)}
        vars(self).update(state)

    def scheduler_address(self, cluster: str) -> str:
        scheme = "gateway+ws" if self.is_resumable else "gateway"
        return f"{scheme}://{self.proxy_address.partition('://')[2]}/{cluster}"


def resolve(
    address: str | None = None,
    proxy_address: str | int | None = None,
    public_address: str | None = None,
    auth: GatewayAuth | str | None = None,
    *,
    ca_file: str | os.PathLike[str] | None = None,
    resumable: bool | None = None,
    timeout: float | str | None = None,
    retry_time: float | str | None = None,
    start_timeout: float | str | None = None,
    progress: bool | Callable[[str], object] | None = None,
    with_saved_login: bool = True,
) -> Settings:
    """Fill in the arguments that `Gateway` documents, or raise `GatewayRequestError`."""
    _load_dask_settings()
    local, logins = _local_gateway(), saved_logins()
    latest = next(reversed(logins), None)
    url = _gateway_url(_setting("address", address) or local.get("address") or latest)
    if not (local and _is_same_server(url, _gateway_url(local["address"]))):
        local = {}  # The local gateway's password must not go to any other.
    address = url.geturl().rstrip("/")
    saved = None
    if auth is None and with_saved_login and not _has_configured_auth():
        given = os.environ.get(TOKEN_VARIABLE)
        saved = None if given else logins.get(address)
        if given or saved:
            # The token is read for each request, since a new login revokes the old one.
            auth = TokenAuth(given or (lambda: saved_logins().get(address) or str(saved)))
    tls, trusted = _tls(address, ca_file, local.get("ca_file"))
    return Settings(
        address=address,
        public_address=str(_setting("public-address", public_address) or address)
        .strip()
        .rstrip("/"),
        proxy_address=_proxy_address(url, _setting("proxy-address", proxy_address)),
        auth=_auth(auth, local.get("password")),
        is_saved_login=saved is not None,
        tls=tls,
        authorities=trusted,
        http_proxy=_http_proxy(url),
        is_resumable=_flag("resumable", _setting("resumable", resumable, True)),
        timeout=seconds("timeout", _setting("http-client.timeout", timeout, 60)) or 60,
        retry_time=seconds("retry_time", _setting("http-client.retry-time", retry_time, 60)) or 0,
        max_header_size=_amount("http-client.max-header-size", 128 * 1024),
        max_headers=_amount("http-client.max-headers", Settings.max_headers),
        start_timeout=seconds("start_timeout", _setting("start-timeout", start_timeout)),
        progress=_setting("progress", progress),
    )


def default_options() -> dict[str, Any]:
    """Return the user's own defaults for cluster options."""
    options = _mapping("cluster.options")
    return {name.replace("-", "_"): _expanded(value) for name, value in options.items()}


def ignored_packages() -> list[str]:
    """Return the names of the packages that `software="sync"` leaves out."""
    names = _setting("software.ignore", None, [])
    return names.replace(",", " ").split() if isinstance(names, str) else list(map(str, names))


def _load_dask_settings() -> None:
    try:
        dask_config()
    except ValueError as error:
        # Dask reads its files as it is imported. Its message names the one that is malformed.
        raise GatewayRequestError(f"Dask's settings cannot be read. {error}") from None


def _mapping(key: str) -> Mapping[str, Any]:
    if not isinstance(value := _setting(key, None, {}), Mapping):
        raise GatewayRequestError(f"gateway.{key} takes names with their values.")
    return value


def _amount(key: str, default: int) -> int:
    if (value := _setting(key, None)) is None:
        return default
    from dask.utils import parse_bytes

    with contextlib.suppress(TypeError, ValueError, OverflowError):
        if 0 < (amount := int(parse_bytes(str(value)))) < 2**31:
            return amount
    raise GatewayRequestError(f"gateway.{key} takes an amount such as {default!r}, not {value!r}.")


def _flag(name: str, value: Any) -> bool:
    word = str(value).strip().lower()
    if word not in _TRUE + _FALSE:
        raise GatewayRequestError(f"{name} takes true or false, not {value!r}.")
    return word in _TRUE


def _setting(key: str, given: Any, default: Any = None) -> Any:
    """Return the first of `given`, Dask's setting `gateway.<key>` and `default` that is set."""
    value = _expanded(dask_config().get(f"gateway.{key}", None)) if given is None else given
    return default if value is None else value


def _expanded(value: object) -> object:
    """Replace each `{NAME}` in a text by that environment variable."""
    if not isinstance(value, str):
        return value
    try:
        return value.format_map(os.environ)
    except (LookupError, AttributeError, TypeError, ValueError) as error:
        raise GatewayRequestError(
            f"A gateway.* setting names a variable that is not set, or has a stray brace: {error}. "
            "Write {{ and }} for plain braces."
        ) from None


def _local_gateway() -> dict[str, Any]:
    """Return the address and password of a gateway that this account runs on this machine."""
    try:
        return dict(json.loads((path := state_directory() / "connection.json").read_bytes()))
    except (OSError, RuntimeError):
        return {}
    except (TypeError, ValueError):
        raise GatewayRequestError(f"{path} is damaged. Delete it.") from None


def _gateway_url(address: str | None) -> SplitResult:
    if not address:
        raise GatewayRequestError(
            "No gateway address is set, and you run no gateway on this machine. "
            "Pass an address, set DASK_GATEWAY__ADDRESS, run `gateway login URL`, "
            "or start gateway-server."
        )
    url = _split(address)
    if not url.scheme and url.hostname in _LOOPBACK:
        url = url._replace(scheme="http")
    if url.scheme not in ("http", "https"):
        raise GatewayRequestError(f"The address {address!r} must start with https:// or http://.")
    if url.username is not None:
        raise GatewayRequestError("Give credentials with auth=, not in the address.")
    # An address that is copied from the console ends in the page that was open.
    return url._replace(query="", fragment="")


def _split(address: str) -> SplitResult:
    text = str(address).strip()
    try:
        url = urlsplit(text if "://" in text else f"//{text}")
        if url.hostname and url.hostname.encode("idna") and " " not in url.netloc and url.port != 0:
            return url
    except ValueError:
        pass
    raise GatewayRequestError(f"{address!r} is not an address such as https://host:8000.")


def _port(url: SplitResult) -> int:
    return url.port or (443 if url.scheme == "https" else 80)


def _is_same_server(url: SplitResult, other: SplitResult) -> bool:
    same_host = url.hostname == other.hostname or {url.hostname, other.hostname} == {
        "localhost",
        "127.0.0.1",
    }
    return same_host and _port(url) == _port(other)


def _proxy_address(gateway: SplitResult, given: str | int | None) -> str:
    if given is None or str(given).strip().isdecimal():
        host, port = str(gateway.hostname), int(given or _port(gateway))
    else:
        url = _split(str(given))
        host, port = str(url.hostname), _port(url)
    return f"gateway://[{host}]:{port}" if ":" in host else f"gateway://{host}:{port}"


def _has_configured_auth() -> bool:
    # Importing dask-gateway's client sets the type to basic.
    kind = str(_setting("auth.type", None, "basic")).strip().lower()
    return kind != "basic" or bool(_setting("auth.kwargs", None))


def _auth(auth: Any, local_password: str | None) -> GatewayAuth:
    if auth is None:
        auth = dask_config().get("gateway.auth.type", None) or "basic"
    if isinstance(auth, str):
        try:
            auth = _AUTH_TYPES.get(auth.strip().lower()) or pkgutil.resolve_name(auth.strip())
        except (ImportError, AttributeError, ValueError):
            known = ", ".join(_AUTH_TYPES)
            raise GatewayRequestError(
                f"auth takes {known} or a class's dotted name, not {auth!r}."
            ) from None
    if isinstance(auth, type):
        configured = {k.replace("-", "_"): v for k, v in _mapping("auth.kwargs").items()}
        if auth is BasicAuth:
            # Dask reads a variable as Python, which makes 1.5 of the password 1.50.
            for name, value in configured.items():
                if isinstance(value, str):
                    continue
                variable = f"DASK_GATEWAY__AUTH__KWARGS__{name.upper()}"
                configured[name] = os.environ.get(variable, configured[name])
        try:
            inspect.signature(auth).bind(**configured)
        except TypeError as error:
            raise GatewayRequestError(
                f"gateway.auth.kwargs does not suit {auth.__name__}: {error}."
            ) from None
        auth = auth(**{name: _expanded(value) for name, value in configured.items()})
    # This checks for the method and not the type, so that classes written for dask-gateway work.
    if not hasattr(auth, "pre_request"):
        raise GatewayRequestError(
            f"auth takes a GatewayAuth such as BasicAuth(...), not a {type(auth).__name__}."
        )
    if type(auth) is BasicAuth and local_password and not auth.password:
        return BasicAuth(auth.username, local_password)
    found: GatewayAuth = auth
    return found


def _tls(
    address: str, given: CaFile | None, of_local: str | None
) -> tuple[ssl.SSLContext | bool, str]:
    ca_file = _setting("http-client.ca-file", given)
    if of_local and not ca_file:
        return pinned_context(of_local), authorities(of_local)
    if ca_file and not isinstance(ca_file, str | os.PathLike):
        raise GatewayRequestError(f"ca_file takes a file's path, not {ca_file!r:.80}.")
    saved = None if given else saved_authority(address)
    return tls_context(ca_file, saved), authorities(ca_file, saved)


def _http_proxy(url: SplitResult) -> str | None:
    choice = _setting("http-client.proxy", None, True)
    if isinstance(choice, str) and choice.lower() not in ("true", "false"):
        return _proxy_url(choice)
    if str(choice).lower() != "true" or url.hostname in _LOOPBACK:
        return None
    import urllib.request

    proxy = urllib.request.getproxies().get(url.scheme)
    if not proxy or urllib.request.proxy_bypass(url.netloc):
        return None
    return _proxy_url(proxy)


def _proxy_url(text: str) -> str:
    scheme, has_scheme, _ = text.strip().lower().partition("://")
    if has_scheme and scheme not in ("http", "https"):
        raise GatewayRequestError(
            f"The proxy is of the kind {scheme}://, and only HTTP proxies work. Name another, or "
            "add the gateway's host to NO_PROXY."
        )
    return text.strip() if has_scheme else f"http://{text.strip()}"
