"""Keeps other sites, and other users of this machine, from using the server."""

import ipaddress
import secrets
from dataclasses import dataclass

from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

TOKEN_HEADER = "x-webpte-token"

_RESPONSE_HEADERS = [
    # Isolation also gives pages a precise clock.
    (b"cross-origin-opener-policy", b"same-origin"),
    (b"cross-origin-embedder-policy", b"require-corp"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]


@dataclass
class Guard:
    """ASGI middleware. Anything but GET and HEAD needs the token, so a route that has effects must not be a GET."""

    app: ASGIApp
    host: str
    token: str
    max_body: int

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *_RESPONSE_HEADERS]
            await send(message)

        app = self.app
        if refusal := self._refusal(HTTPConnection(scope)):
            app = PlainTextResponse(*refusal) if scope["type"] == "http" else WebSocketClose()
        await app(scope, receive, send_with_headers)

    def _refusal(self, request: HTTPConnection) -> tuple[str, int] | None:
        headers = request.headers
        host = headers.get("host", "")
        if not self._is_our_name(host):
            return "Unknown Host.", 403
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return "Requests from other origins are refused.", 403
        if request.scope.get("method") not in ("GET", "HEAD"):
            token = headers.get(TOKEN_HEADER) or request.query_params.get("token", "")
            if not secrets.compare_digest(token.encode(), self.token.encode()):
                return "This request needs the server's token.", 403
        if "transfer-encoding" in headers:
            return "A body needs a Content-Length.", 411
        if int(headers.get("content-length", 0)) > self.max_body:
            return f"A body may hold at most {self.max_body} bytes.", 413
        return None

    def _is_our_name(self, host: str) -> bool:
        """Another site can point a name of its own at this machine, but it cannot own a bare address."""
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        try:
            ipaddress.ip_address(name)
        except ValueError:
            return name.lower() in ("localhost", self.host.lower())
        return True
