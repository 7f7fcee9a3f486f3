"""Where the admin lets the gateway send notifications."""

import fnmatch
import ipaddress
import re
import ssl
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from yarl import URL

from ..._errors import Forbidden, Invalid
from ..._model import NO_SUBSCRIPTION, Destination, Outcome, Subscription
from ..._text import is_one_line, listed, shown

_MOST_DESTINATIONS = 10
_LONGEST_URL = 2000
_MAIL_ADDRESS = re.compile(r"[\w.+'-]{1,64}@[a-z0-9.-]{1,190}", re.ASCII | re.IGNORECASE)
_FORMS: dict[Literal["slack", "teams"], tuple[str, ...]] = {
    "slack": ("hooks.slack.com",),
    "teams": ("*.webhook.office.com", "*.logic.azure.com", "*.api.powerplatform.com"),
}
_EXAMPLES = "such as mailto:team@example.org or https://example.org/hook"
# A router turns these into the IPv4 address that they end in, which may be a private one.
_NAT64 = ipaddress.ip_network("64:ff9b::/96")


@dataclass(frozen=True, slots=True)
class MailServer:
    host: str
    port: int
    security: str
    user: str
    password: str = field(repr=False)
    sender: str


@dataclass(frozen=True, slots=True)
class NotificationRules:
    """`c.Notifications` explains the fields."""

    mail_server: MailServer | None = None
    allowed_mail: Sequence[str] = ()
    allowed_urls: Sequence[URL] = ()
    allowed_networks: Sequence[ipaddress.IPv4Network | ipaddress.IPv6Network] = ()
    proxy: str | None = field(default=None, repr=False)
    trust: ssl.SSLContext | None = None
    """None for the system's certificates."""
    give_up_after: float = 86400

    def subscription(self, notify: Sequence[str], outcomes: Sequence[Outcome]) -> Subscription:
        """Read what a user has given, or raise a `Refusal`."""
        if outcomes and not notify:
            raise Invalid(f"notify_on needs notify, {_EXAMPLES}.")
        if len(notify) > _MOST_DESTINATIONS:
            raise Invalid(f"notify takes up to {_MOST_DESTINATIONS} destinations.")
        destinations = tuple(dict.fromkeys(map(_destination, notify)))
        for destination in destinations:
            self.require_allowed(destination)
        return (
            Subscription(destinations, tuple(outcomes) or ("failed",))
            if notify
            else NO_SUBSCRIPTION
        )

    def require_allowed(self, destination: Destination) -> None:
        if destination.form != "mail":
            return self.require_url(URL(destination.target, encoded=True))
        if self.mail_server is None:
            raise Forbidden("This gateway sends no mail. Its admin can set c.Notifications.")
        address = destination.target.lower()
        if not any(fnmatch.fnmatchcase(address, pattern) for pattern in self.allowed_mail):
            allowed = listed(self.allowed_mail)
            raise Forbidden(f"The admin does not allow mail to {address}. Allowed are: {allowed}.")
        return None

    def require_url(self, url: URL) -> None:
        if not any(_is_below(url, pattern) for pattern in self.allowed_urls):
            # The rest of an admin's pattern may be a secret, as that of the URL is.
            hosts = listed(dict.fromkeys(str(one.origin()) for one in self.allowed_urls))
            if any(_is_below(url, one.origin()) for one in self.allowed_urls):
                raise Forbidden(f"The admin does not allow that path at {shown(url.host)}.")
            raise Forbidden(
                f"The admin does not allow that webhook at {shown(url.host)}. "
                f"Some are allowed at: {hosts}."
            )

    def require_address(self, host: str, address: str) -> None:
        """Raise unless the gateway may dial this address, which `host` stands for."""
        ip = ipaddress.ip_address(address)
        ip = getattr(ip, "ipv4_mapped", None) or ip
        if ip in _NAT64:
            ip = ipaddress.IPv4Address(ip.packed[-4:])
        if not (ip.is_global or any(ip in network for network in self.allowed_networks)):
            raise Forbidden(f"{host} is in a private network that the admin does not allow.")


def url_pattern(text: str) -> URL:
    """Read one of the admin's `allowed_urls`. Raises `ValueError`."""
    if (url := URL(text.strip())).scheme not in ("http", "https") or not url.host:
        raise ValueError(text)
    return url


def _is_below(url: URL, pattern: URL) -> bool:
    if (url.scheme, url.port) != (pattern.scheme, pattern.port) or url.user or url.password:
        return False
    # A server may take any of these for a way out of the allowed path.
    if {".", ".."}.intersection(re.split(r"[/\\;]", url.path)):
        return False
    is_in_path = f"{url.path}/".startswith(f"{pattern.path.rstrip('/')}/")
    return is_in_path and fnmatch.fnmatchcase(str(url.raw_host).lower(), str(pattern.raw_host))


def _destination(given: str) -> Destination:
    text = given.strip()
    address = text[len("mailto:") :].strip() if text.lower().startswith("mailto:") else text
    if _MAIL_ADDRESS.fullmatch(address):
        return Destination("mail", address, address)
    named = next((form for form in _FORMS if text.lower().startswith(f"{form}+")), None)
    text = text.partition("+")[2] if named else text
    try:
        url = url_pattern(text if len(text) <= _LONGEST_URL and is_one_line(text) else "")
    except ValueError:
        raise Invalid(f"Each of notify is one mail address or URL, {_EXAMPLES}.") from None
    host = str(url.raw_host)
    known = (form for form, hosts in _FORMS.items() if any(fnmatch.fnmatch(host, h) for h in hosts))
    # A URL's query may be signed, so what is plain already is sent exactly as it was given.
    is_plain = text.isascii() and " " not in text
    target = str(URL(text, encoded=True)) if is_plain else str(url)
    return Destination(named or next(known, None) or "webhook", target, host)
