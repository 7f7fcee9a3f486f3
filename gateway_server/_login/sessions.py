"""The console's cookie. It holds a session's secret, which the page's scripts cannot read."""

from aiohttp import web

_NAME = "cluster-gateway-session"


class SessionCookie:
    def __init__(self, prefix: str, lifetime: float) -> None:
        self._path, self._lifetime = f"{prefix}/api/v2", lifetime

    def secret(self, request: web.Request) -> str | None:
        return request.cookies.get(_NAME) if is_from_console(request) else None

    def set(self, request: web.Request, response: web.StreamResponse, secret: str) -> None:
        set_cookie(request, response, _NAME, secret, self._path, self._lifetime)

    def clear(self, request: web.Request, response: web.StreamResponse) -> None:
        set_cookie(request, response, _NAME, "", self._path, 0)


def is_from_console(request: web.Request) -> bool:
    """No form can add a header, and no other origin's script may without our leave."""
    return "X-Gateway-Console" in request.headers


def is_https(request: web.Request) -> bool:
    """As the browser sees it. A false claim harms only whoever makes it."""
    return request.secure or request.headers.get("X-Forwarded-Proto", "").startswith("https")


def set_cookie(
    request: web.Request,
    response: web.StreamResponse,
    name: str,
    value: str,
    path: str,
    lifetime: float,
    same_site: str = "Strict",
) -> None:
    # As a header, since `response.cookies` is not read once the reply is being prepared.
    response.headers.add(
        "Set-Cookie",
        f"{name}={value}; Max-Age={lifetime:.0f}; Path={path}; HttpOnly; SameSite={same_site}"
        + "; Secure" * is_https(request),
    )
