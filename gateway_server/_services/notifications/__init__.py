"""Tells users by mail or webhook how their jobs have ended."""

from .rules import MailServer, NotificationRules, url_pattern
from .sender import NotificationSender
from .webhooks import signing_key

__all__ = ["MailServer", "NotificationRules", "NotificationSender", "signing_key", "url_pattern"]
