"""Turns away the requests that the page must not answer, before anything else sees them."""

import base64
import hmac
from http import HTTPStatus
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from snapstream.resolver.page.settings import is_loopback

MAX_BODY_BYTES = 64 * 1024
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
    "form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Guard:
    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_safely(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        app = self._app
        if scope["type"] == "http" and (objection := self._objection(scope["method"], Headers(scope=scope))):
            status, detail = objection
            asks = (
                {"WWW-Authenticate": 'Basic realm="snapstream"'} if status == HTTPStatus.UNAUTHORIZED else {}
            )
            app = JSONResponse({"detail": detail}, status, asks)
        await app(scope, receive, send_safely)

    def _objection(self, method: str, headers: Headers) -> tuple[HTTPStatus, str] | None:
        host = headers.get("host", "")
        if self._token:
            if not hmac.compare_digest(_token_in(headers.get("authorization", "")), self._token):
                return HTTPStatus.UNAUTHORIZED, "Give the page's token, as a bearer token or as the password."
        elif not is_loopback(_host_name(host)):
            # Or a site that points its own name at 127.0.0.1 could read the page.
            return HTTPStatus.FORBIDDEN, "Without a token, the page answers only to localhost."
        if method in ("GET", "HEAD"):
            return None
        # Browsers send these with every write, and programs send neither.
        is_own_origin = headers.get("origin", f"http://{host}") in (f"http://{host}", f"https://{host}")
        if not is_own_origin or headers.get("sec-fetch-site", "none") not in ("none", "same-origin"):
            return HTTPStatus.FORBIDDEN, "Another site may not write here."
        if "transfer-encoding" in headers:
            return HTTPStatus.LENGTH_REQUIRED, "Give the body's Content-Length."
        if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"A body may have {MAX_BODY_BYTES} bytes at most."
        return None


def _host_name(host: str) -> str:
    try:
        return "" if "@" in host else urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def _token_in(authorization: str) -> bytes:
    scheme, _, credentials = authorization.partition(" ")
    if scheme.lower() != "basic":
        return credentials.encode("latin-1")
    try:
        return base64.b64decode(credentials).partition(b":")[2]
    except ValueError:
        return b""
