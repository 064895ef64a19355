"""Who may ask, and how much they may send."""

import hmac
import ipaddress
import json
import secrets
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

COOKIE = "hico_session"
MOST_BODY_BYTES = 2**20
UPLOAD_ROUTES = ("/v1/embed", "/v1/search/upload")
_OPEN_ROUTES = ("/", "/healthz", "/login", "/openapi.json", "/page/app.js", "/page/api.js", "/page/style.css")
_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'self'; media-src 'self' blob:; img-src 'self' data:; frame-ancestors 'none'",
    ),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
]


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def problem(status: int, detail: str, headers: dict[str, str] | None = None) -> Response:
    return Response(json.dumps({"detail": detail}), status, headers, "application/json")


class Keys:
    """The token, and the cookie that stands for it in a browser until the server stops."""

    def __init__(self, token: str | None):
        self.token, self.cookie = token, secrets.token_urlsafe(32)

    def is_token(self, text: str) -> bool:
        return _same(text, self.token or "")

    def admit(self, connection: HTTPConnection) -> bool:
        scheme, _, given = connection.headers.get("authorization", "").partition(" ")
        by_token = scheme.lower() == "bearer" and self.is_token(given.strip())
        return not self.token or by_token or _same(connection.cookies.get(COOKIE, ""), self.cookie)


class Guard:
    def __init__(self, app: ASGIApp, keys: Keys, most_upload_bytes: int):
        self._app, self._keys, self._most_upload_bytes = app, keys, most_upload_bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        connection, received = HTTPConnection(scope), 0
        limit = self._most_upload_bytes if scope["path"] in UPLOAD_ROUTES else MOST_BODY_BYTES
        too_large = f"The body is over the limit of {limit / 1e6:,.0f} MB."

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            if (received := received + len(message.get("body", b""))) > limit:
                raise HTTPException(413, too_large)
            return message

        async def marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        refusal = self._refusal(connection)
        if not refusal and int(connection.headers.get("content-length", 0)) > limit:
            refusal = problem(413, too_large)
        await (refusal or self._app)(scope, counted, marked)

    def _refusal(self, connection: HTTPConnection) -> Response | None:
        headers, path = connection.headers, connection.scope["path"]
        host = headers.get("host", "")
        # A site can point its own name at 127.0.0.1, and the browser then takes this server for a part of it.
        if not self._keys.token and not is_loopback(_parts(f"//{host}")[0]):
            return problem(403, "Without HICO_TOKEN, this server answers only to localhost and 127.0.0.1.")
        if site := headers.get("sec-fetch-site"):
            foreign = site not in ("same-origin", "none")
        else:
            foreign = "origin" in headers and _parts(headers["origin"])[1] != host
        if foreign and not (
            path == "/" and connection.scope["method"] == "GET"
        ):  # A shared link may come from anywhere.
            return problem(403, "Requests from other sites' pages are refused.")
        if path not in _OPEN_ROUTES and not self._keys.admit(connection):
            return problem(401, "Send the server's token as Authorization: Bearer.", {"WWW-Authenticate": "Bearer"})
        return None


def _parts(url: str) -> tuple[str, str]:
    """The host's name, and the same with its port."""
    try:
        split = urlsplit(url)
    except ValueError:
        return "", ""
    return split.hostname or "", split.netloc


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(*(text.encode(errors="replace") for text in (given, secret)))
