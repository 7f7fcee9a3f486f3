"""The section of the config file that says how and where notifications may be sent."""

import email.utils
import ssl
from pathlib import Path

from traitlets import CaselessStrEnum, Integer, Unicode
from traitlets.config import Configurable

from .._errors import StartupError
from .._services.notifications import MailServer, NotificationRules, url_pattern
from .._text import is_one_line, shown
from ..traits import Duration, Names
from .sections import _Networks

_PORTS = {"starttls": 587, "tls": 465, "none": 25}


class Notifications(Configurable):
    """The mails and webhooks that tell users how their jobs have ended. By default none is sent."""

    smtp_host = Unicode("", help="The mail server. Without one, no mail is sent.").tag(config=True)
    smtp_security = CaselessStrEnum(
        list(_PORTS), "starttls", help="`starttls`, `tls` from the first byte, or `none`."
    ).tag(config=True)
    smtp_port = Integer(
        0, min=0, max=65535, help="0 means 587, 465 or 25, as `smtp_security` suggests."
    ).tag(config=True)
    smtp_user = Unicode("", help="The name to log in to the mail server with.").tag(config=True)
    smtp_password = Unicode("", help="Its password.").tag(config=True)
    sender = Unicode("", help="The address that mails come from.").tag(config=True)
    allowed_mail = Names(
        help="Where mail may go: addresses, or patterns such as `*@example.org`."
    ).tag(config=True)
    allowed_urls = Names(
        help="Where webhooks may go: the beginnings of URLs, such as `https://hooks.slack.com/` or "
        "`https://*.example.org/hooks`. The scheme and the port must match too."
    ).tag(config=True)
    allowed_networks = _Networks(
        help="The private networks, such as `10.2.0.0/16`, that the hosts of `allowed_urls` may be "
        "in. Public addresses need no entry."
    ).tag(config=True)
    proxy = Unicode("", help="The URL of an HTTP proxy for webhooks.").tag(config=True)
    ca_file = Unicode(
        "", help="Certificates to trust for the mail server and webhooks, beside the system's."
    ).tag(config=True)
    give_up_after = Duration(
        "1 day", help="How long a notification is tried, if it has had ten tries by then."
    ).tag(config=True)

    def rules(self) -> NotificationRules:
        """Raises `StartupError` if the settings are wrong."""
        try:
            urls = [url_pattern(text) for text in self.allowed_urls]
            proxy = str(url_pattern(self.proxy)) if self.proxy.strip() else None
        except ValueError:
            raise StartupError(
                "c.Notifications.allowed_urls and proxy take URLs, such as 'https://example.org/'."
            ) from None
        mail = [_mail_pattern(text) for text in self.allowed_mail]
        return NotificationRules(
            self._mail_server(),
            mail,
            urls,
            self.allowed_networks,
            proxy,
            self._trust(),
            self.give_up_after,
        )

    def _mail_server(self) -> MailServer | None:
        host, sender = self.smtp_host.strip(), self.sender.strip()
        if not (host or self.allowed_mail):
            return None
        is_address = is_one_line(sender) and "@" in email.utils.parseaddr(sender)[1]
        if not (host and is_address and self.allowed_mail):
            raise StartupError(
                "Mail needs all of c.Notifications.smtp_host, sender and allowed_mail."
            )
        security = str(self.smtp_security)
        port = self.smtp_port or _PORTS[security]
        return MailServer(host, port, security, self.smtp_user, self.smtp_password, sender)

    def _trust(self) -> ssl.SSLContext | None:
        if not self.ca_file:
            return None
        context = ssl.create_default_context()
        try:
            context.load_verify_locations(Path(self.ca_file).expanduser())
        except OSError as error:
            raise StartupError(f"Cannot use {shown(self.ca_file)} as ca_file: {error}") from None
        return context


def _mail_pattern(text: str) -> str:
    """`example.org` and `@example.org` stand for all addresses there."""
    user, _, domain = text.lower().rpartition("@")
    return f"{user or '*'}@{domain}"
