"""Who may use the studio, and what its page may load."""

import hmac
import secrets
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# The browser itself then refuses anything from elsewhere, and any script or style that is not one of our files.
_HEADERS = {
    "content-security-policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}
LOGIN = "/api/login"
REQUEST_BYTES = 200_000


class Session:
    """All who know the password share one, which ends with the server."""

    def __init__(self, password: str | None) -> None:
        self._password = password
        self.token = secrets.token_urlsafe()
        self.cookie = f"meshreel-{secrets.token_hex(4)}"  # cookies know no ports, and two studios may share a host

    def accepts(self, typed: str) -> bool:
        return _same(typed, self._password or "")

    def admits(self, connection: HTTPConnection) -> bool:
        return not self._password or _same(connection.cookies.get(self.cookie, ""), self.token)


class Guard:
    """The page's own files hold nothing of the project. All else needs the session, and a request from that page."""

    def __init__(self, app: ASGIApp, session: Session) -> None:
        self._app = app
        self._session = session

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers.setdefault("cache-control", "no-cache")
            await send(message)

        await (self._refusal(HTTPConnection(scope)) or self._app)(scope, receive, guarded)

    def _refusal(self, connection: HTTPConnection) -> JSONResponse | None:
        path, headers = connection.scope["path"], connection.headers
        if not path.startswith("/api"):
            return None
        # Browsers say where a request comes from: for each one on loopback or HTTPS, and elsewhere if it may write.
        is_foreign = "origin" in headers and urlsplit(headers["origin"]).netloc != headers.get("host")
        site = headers.get("sec-fetch-site")
        if site not in ("same-origin", "none") if site else is_foreign:
            return JSONResponse({"error": "Only the studio's own page may ask this."}, 403)
        if path != LOGIN and not self._session.admits(connection):
            return JSONResponse({"error": "Log in first."}, 401)
        # Only uploads, which go straight to disk, may be large.
        length = headers.get("content-length", "0")
        is_large = "transfer-encoding" in headers or not length.isdecimal() or int(length) > REQUEST_BYTES
        if is_large and connection.scope["method"] != "PUT":
            return JSONResponse({"error": "That is too much text."}, 413)
        return None


def _same(one: str, other: str) -> bool:
    return hmac.compare_digest(one.encode(errors="replace"), other.encode(errors="replace"))
