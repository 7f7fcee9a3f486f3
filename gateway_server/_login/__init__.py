"""Finds out who sent a request."""

from .browser import BrowserLogin
from .link import LINK_LIFETIME, OneTimeLink
from .login import CALLER, TOKEN, Login, amend_response, logged_in_with
from .open_requests import OpenRequests
from .sessions import SessionCookie, is_https
from .throttle import Throttle

__all__ = [
    "CALLER",
    "LINK_LIFETIME",
    "TOKEN",
    "BrowserLogin",
    "Login",
    "OneTimeLink",
    "OpenRequests",
    "SessionCookie",
    "Throttle",
    "amend_response",
    "is_https",
    "logged_in_with",
]
