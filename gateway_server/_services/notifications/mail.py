"""Hands a mail to the site's mail server."""

import logging
from email.message import EmailMessage

import aiosmtplib

from ..._errors import Forbidden, Unavailable
from .rules import NotificationRules

log = logging.getLogger(__name__)

_TIMEOUT = 30


async def send_mail(mail: EmailMessage, rules: NotificationRules) -> None:
    """Raises `Unavailable` if a later try may succeed, and any other `Refusal` if not."""
    server = rules.mail_server
    assert server is not None
    try:
        await aiosmtplib.send(
            mail,
            hostname=server.host,
            port=server.port,
            username=server.user or None,
            password=server.password or None,
            use_tls=server.security == "tls",
            start_tls=server.security == "starttls",
            tls_context=rules.trust,
            timeout=_TIMEOUT,
        )
    except aiosmtplib.SMTPRecipientsRefused as error:
        code = error.recipients[0].code
        failure = Forbidden if code >= 500 else Unavailable
        raise failure(f"The mail server refused the address, with the code {code}.") from None
    except (aiosmtplib.SMTPException, OSError) as error:
        log.warning("Could not hand a mail to %s: %r", server.host, str(error))
        raise Unavailable("The mail server did not take it. The gateway's log says why.") from None
