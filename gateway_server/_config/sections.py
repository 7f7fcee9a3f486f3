"""The gateway-wide sections of the config file."""

import ipaddress
import logging
import os
import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from traitlets import Any, Bool, Dict, Integer, List, Unicode, default
from traitlets.config import Configurable

from .._registry import DatabaseUrl
from .._text import shown
from ..traits import Duration, Names, Size, _Parsed


@dataclass(frozen=True, slots=True)
class Address:
    host: str
    """The host is empty for every interface."""
    port: int

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    @property
    def is_everywhere(self) -> bool:
        return self.host in ("", "0.0.0.0", "::")

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class _AddressTrait(_Parsed[Address | None]):
    info_text = "address"

    def parse(self, value: object) -> Address | None:
        if value == "" and self.allow_none:
            return None
        try:
            parts = urlsplit("//" + str(value).strip().rpartition("://")[2])
            if parts.port is not None and parts.path in ("", "/"):
                return Address(parts.hostname or "", parts.port)
        except ValueError:
            pass
        raise ValueError(f"takes 'host:port', or ':port' for every interface, not {shown(value)}")


class _BufferSize(Size):
    """A size of 1 KiB or more. aiohttp reads 0 as unlimited in some settings only."""

    def parse(self, value: object) -> int:
        if (size := super().parse(value)) < 1024:
            raise ValueError(f"must be 1 KiB or more, not {shown(value)}")
        return size


class _Prefix(_Parsed[str]):
    info_text = "path"

    def parse(self, value: object) -> str:
        segments = [segment for segment in str(value).strip().split("/") if segment]
        if not all(re.fullmatch(r"[\w~@-][\w.~@-]*", segment, re.ASCII) for segment in segments):
            raise ValueError(f"takes a plain path such as '/services/gateway', not {shown(value)}")
        return "".join(f"/{segment}" for segment in segments)


class _Url(_Parsed[str]):
    info_text = "URL"

    def parse(self, value: object) -> str:
        if not re.fullmatch(r"(https?://[^\s?#]+)?", text := str(value).strip().rstrip("/")):
            raise ValueError(
                f"takes a URL such as 'https://gateway.example.org', not {shown(value)}"
            )
        return text


class _Networks(_Parsed[list[ipaddress.IPv4Network | ipaddress.IPv6Network]]):
    info_text = "networks"

    def make_dynamic_default(self) -> list[object]:
        return []

    def parse(self, value: object) -> list[ipaddress.IPv4Network | ipaddress.IPv6Network]:
        words = (
            value if isinstance(value, list | tuple | set) else str(value).replace(",", " ").split()
        )
        try:
            return [ipaddress.ip_network(str(word).strip(), strict=False) for word in words]
        except ValueError:
            raise ValueError(
                f"takes addresses or networks such as '10.0.0.0/8', not {shown(value)}"
            ) from None


class _LogLevel(_Parsed[int]):
    info_text = "level"

    def parse(self, value: object) -> int:
        text = str(value).strip().upper()
        level = int(text) if text.isdecimal() else logging.getLevelNamesMapping().get(text)
        if level is None:
            raise ValueError(f"takes DEBUG, INFO, WARNING or ERROR, not {shown(value)}")
        return level


class _LogFormat(_Parsed[str]):
    info_text = "text"

    def parse(self, value: object) -> str:
        try:
            logging.PercentStyle(str(value)).validate()
        except ValueError:
            raise ValueError(f"takes fields such as %(message)s, not {shown(value)}") from None
        return str(value)


class _DatabaseTrait(_Parsed[DatabaseUrl]):
    info_text = "URL"

    def parse(self, value: object) -> DatabaseUrl:
        return value if isinstance(value, DatabaseUrl) else DatabaseUrl.parse(str(value))


class DaskGateway(Configurable):
    """The gateway as a whole."""

    backend_class = Any(
        "local", help="The backend: an installed one's name, a dotted class name, or a class."
    ).tag(config=True)
    backends = Dict(
        key_trait=Unicode(),
        help="Several backends by name, instead of `backend_class`; the first is the default. "
        "Each is a dict of its `backend_class` and any backend or `ClusterConfig` settings "
        "that hold for it alone.",
    ).tag(config=True)
    authenticator_class = Any(
        "simple",
        help="The authenticator: an installed one's name, a dotted class name, or a class.",
    ).tag(config=True)
    authenticators = List(
        Any(),
        help="Several authenticators, instead of `authenticator_class`. "
        "One name means one user, whichever of them it comes from.",
    ).tag(config=True)
    login_failure_limit = Integer(
        10,
        min=1,
        help="After this many failed logins of one kind, an address must wait to try again.",
    ).tag(config=True)
    login_failure_period = Duration(60, help="The time over which failed logins are counted.").tag(
        config=True, positive=True
    )
    token_max_lifetime = Duration(
        "365 days", help="The longest life of an API token. 0 means that none are made."
    ).tag(config=True)
    session_lifetime = Duration("12 hours", help="How long a login to the console lasts.").tag(
        config=True, positive=True
    )
    state_directory = Unicode(
        help="A private directory for the database and generated secrets. "
        "By default `$CLUSTER_GATEWAY_STATE_DIR`, or else `~/.cluster-gateway`."
    ).tag(config=True)
    db_url = _DatabaseTrait(
        None,
        allow_none=True,
        help="The registry, as `sqlite:///relative.db`, `sqlite:////absolute.db` or "
        "`postgresql://user:password@host/database`. "
        "By default `gateway.db` in the state directory.",
    ).tag(config=True)
    db_encrypt_keys = List(
        Unicode(),
        help="Keys for the registry's secrets, each from `openssl rand -base64 32`. The first "
        "encrypts; any decrypts. By default those in `$DASK_GATEWAY_ENCRYPT_KEYS`, separated "
        "by `;`, or else one that is made and kept in the state directory.",
    ).tag(config=True)
    db_cluster_max_age = Duration(
        "7 days", help="How long an ended cluster keeps its reason, events and log tails."
    ).tag(config=True)
    max_cluster_history = Size(
        "1 GiB",
        help="The most that one user's ended clusters may take, with their events and log tails. "
        "Past it, the oldest are deleted early.",
    ).tag(config=True)
    audit_max_age = Duration("400 days", help="How long the audit trail goes back.").tag(
        config=True, positive=True
    )
    db_cleanup_period = Duration(
        "10 minutes", help="How often records past their greatest age are deleted."
    ).tag(config=True, positive=True)
    stop_clusters_on_shutdown = Bool(
        None,
        allow_none=True,
        help="Whether clusters end with the gateway. By default they do on Ctrl-C, "
        "and keep running on SIGTERM unless the database is in memory. "
        "They never end with a replica while another runs.",
    ).tag(config=True)
    lease_timeout = Duration(
        "7 minutes",
        help="Stop a cluster this long after the client that holds it with "
        "`shutdown_on_close=True` was last heard. The gateway's own downtime does not count. "
        "A client is heard four times in this span, so keep it above 4/3 of `resume_timeout`.",
    ).tag(config=True, positive=True)
    max_workers_per_cluster = Integer(
        1000, min=0, max=10_000, help="A cap on every cluster that no options handler can lift."
    ).tag(config=True)
    allow_joining = Bool(
        True, help="Let those who may use a cluster join workers to it from their own machines."
    ).tag(config=True)
    max_running_jobs = Integer(
        10, min=1, help="How many jobs one user may have running at once. The others wait."
    ).tag(config=True)
    max_unfinished_jobs = Integer(
        1000, min=0, help="How many jobs one user may have waiting or running. 0 turns jobs off."
    ).tag(config=True)
    max_job_files_size = Size(
        "32 MiB",
        help="The most that a job's files may take together. It also bounds the code and the local "
        "packages that a user sends as software.",
    ).tag(config=True)
    max_job_result_size = Size(
        "8 MiB", help="The largest result of a job, or of an item of a map."
    ).tag(config=True)
    max_job_outputs_size = Size(
        "10 GiB", help="The most that the outputs of a job, or of an item of a map, take together."
    ).tag(config=True)
    max_job_storage = Size(
        "20 GiB",
        help="The most that one user may store: their software and schedules, and their jobs' "
        "settings, results, outputs and saved logs, and the files of those that are not done.",
    ).tag(config=True)
    job_max_age = Duration(
        "30 days", help="How long an ended job keeps its id, result, outputs and logs."
    ).tag(config=True, positive=True)
    max_schedules = Integer(
        50, min=0, help="How many schedules one user may have. With 0, none can be made."
    ).tag(config=True)
    max_secrets = Integer(
        100, min=0, help="How many secrets one user or group may have. With 0, none can be added."
    ).tag(config=True)
    allow_gateway_user = Bool(
        False,
        help="Permit a backend that runs all members in one account, as `local` and `ssh` do, "
        "although the gateway listens beyond loopback.",
    ).tag(config=True)
    reload_on_change = Names(
        help="Files, or directories of files, whose change makes the gateway reload its config."
    ).tag(config=True)
    log_level = _LogLevel("INFO", help="DEBUG, INFO, WARNING or ERROR.").tag(config=True)
    log_format = _LogFormat(
        "%(asctime)s %(levelname)s %(message)s", help="The format of a log line, for `logging`."
    ).tag(config=True)
    log_datefmt = Unicode("%Y-%m-%d %H:%M:%S", help="The format of a log line's time.").tag(
        config=True
    )
    log_json = Bool(False, help="Write each log line as a JSON object, with its request's id.").tag(
        config=True
    )
    public_metrics = Bool(False, help="Serve `/metrics` without a login.").tag(config=True)

    @default("state_directory")
    def _default_state_directory(self) -> str:
        return os.environ.get("CLUSTER_GATEWAY_STATE_DIR") or "~/.cluster-gateway"

    @default("db_encrypt_keys")
    def _default_db_encrypt_keys(self) -> list[str]:
        return os.environ.get("DASK_GATEWAY_ENCRYPT_KEYS", "").replace(";", " ").split()


class Proxy(Configurable):
    """The gateway's port, which carries the API, scheduler traffic and dashboards."""

    address = _AddressTrait(
        "127.0.0.1:8000", help="Where to listen: `host:port`, or `:port` for every interface."
    ).tag(config=True)
    tcp_address = _AddressTrait(
        None, allow_none=True, help="A second address to listen on, for scheduler traffic only."
    ).tag(config=True)
    prefix = _Prefix("", help="A path under which the API and dashboards are served.").tag(
        config=True
    )
    public_url = _Url(
        "",
        help="The gateway's URL for browsers, with any prefix. Logins return to it. "
        "By default it follows from each request.",
    ).tag(config=True)
    trusted_proxies = _Networks(
        help="Reverse proxies whose `X-Forwarded-For` is believed. Without this, failed logins "
        "through one count against everybody behind it."
    ).tag(config=True)
    tls_cert = Unicode(help="A PEM certificate chain. With `tls_key`, it turns on HTTPS.").tag(
        config=True
    )
    tls_key = Unicode(help="The PEM key of `tls_cert`.").tag(config=True)
    resume_timeout = Duration(
        "5 minutes",
        help="How long a client's broken connection to its scheduler can be resumed. "
        "The scheduler keeps the client's futures meanwhile.",
    ).tag(config=True, positive=True)
    relay_timeout = Duration(
        30,
        help="How long a member that uses the relay may be out of reach before its connections "
        "end. While the gateway itself is away, they wait for `resume_timeout`.",
    ).tag(config=True, positive=True)
    replica_address = _AddressTrait(
        None,
        allow_none=True,
        help="The `host:port` at which other replicas reach this one, to pass on relayed "
        "connections. By default it follows from `address` and this machine's name.",
    ).tag(config=True)
    max_body_size = Size("1 MiB", help="The largest request body, but for a job's files.").tag(
        config=True
    )
    max_header_size = _BufferSize(
        "128 KiB", help="The largest request header, such as a Kerberos ticket or all cookies."
    ).tag(config=True)
    max_headers = Integer(256, min=16, max=10_000, help="How many headers a request may have.").tag(
        config=True
    )
    max_url_size = _BufferSize("32 KiB", help="The longest path of a request, with its query.").tag(
        config=True
    )
    max_connections_per_user = Integer(
        4096,
        min=2,
        help="How many connections one user may hold open. One that leads to a scheduler "
        "counts twice. A low limit on open files lowers it.",
    ).tag(config=True)
    max_transfer_size_per_user = Size(
        "256 MiB", help="The most that one user's uploads, downloads and logs may hold in memory."
    ).tag(config=True)
    upload_timeout = Duration(
        "10 minutes", help="How long a job's files, or its result, may take to arrive."
    ).tag(config=True, positive=True)
    idle_connection_timeout = Duration(
        75,
        help="How long a connection is kept between requests. "
        "Keep it above that of a load balancer in front.",
    ).tag(config=True, positive=True)
    max_dashboard_message_size = _BufferSize(
        "64 MiB", help="The largest WebSocket message between a dashboard and its viewer."
    ).tag(config=True)
    dashboard_timeout = Duration(
        "2 minutes", help="How long the gateway waits for a dashboard to send more of a page."
    ).tag(config=True, positive=True)
    max_unfinished_connections = Integer(
        1024,
        min=1,
        help="How many connections may not yet have sent a whole TLS hello or request head. "
        "The oldest is dropped for a new one.",
    ).tag(config=True)
    unfinished_connection_timeout = Duration(
        20, help="How long a connection has to send its request's head, and again its body."
    ).tag(config=True, positive=True)
