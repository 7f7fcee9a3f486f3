"""Finds out who sent a request."""

from .browser import BrowserLogin
from .login import CALLER, TOKEN, Login, logged_in_with
from .sessions import SessionCookie
from .throttle import Throttle

__all__ = [
    "CALLER",
    "TOKEN",
    "BrowserLogin",
    "Login",
    "SessionCookie",
    "Throttle",
    "logged_in_with",
]
