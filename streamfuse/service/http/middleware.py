"""What every HTTP request passes first, whichever route it is for."""

from base64 import b64encode
from hashlib import sha256
from html import escape
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from streamfuse.service.access import Access, is_loopback
from streamfuse.service.refusals import RETRY_SECONDS, Refusal
from streamfuse.service.stream import AnyStream

OPEN_PATHS = ("/healthz", "/readyz")
INPUT_PATHS = ("/v1/probes", "/v1/labels")

# It can load nothing, since the styles and the icon need the token too.
REFUSAL_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>{heading} · streamfuse</title>
<style>{style}</style>
<h1>{heading}</h1>
<p>{message}</p>
<p><a href="">Try again</a></p>
"""
STYLE = "body { max-width: 34em; margin: 15vh auto; padding: 0 20px; font: 16px/1.5 system-ui, sans-serif }"
STYLE_HASH = b64encode(sha256(STYLE.encode()).digest()).decode()
SIGN_IN = (
    "This service needs its token. When the browser asks, give any user name, and the token as the password. "
    "Whoever runs the service set it with STREAMFUSE_TOKEN or --token-file."
)


def refusal_response(refusal: Refusal, request: Headers | None = None) -> Response:
    """Given the request's headers, it suits a browser."""
    request = request or Headers()
    as_page = request.get("accept", "").startswith("text/html") and refusal.status in (401, 403)
    response = _page(refusal) if as_page else JSONResponse({"detail": refusal.message}, refusal.status)
    if refusal.passing:
        response.headers["Retry-After"] = str(RETRY_SECONDS)
    if refusal.status == 401:
        # To a page that sent a wrong admin token, a Basic challenge would sign the operator out.
        from_page = "origin" in request and request.get("authorization", "").startswith("Bearer ")
        for scheme in ("Bearer",) if from_page else ("Bearer", "Basic"):
            response.headers.append("WWW-Authenticate", f'{scheme} realm="streamfuse"')
    return response


def brings_input(scope: Scope) -> bool:
    return scope["method"] == "POST" and scope["path"] in INPUT_PATHS


def _page(refusal: Refusal) -> Response:
    heading, message = ("Sign in", SIGN_IN) if refusal.status == 401 else ("Not allowed", refusal.message)
    policy = f"default-src 'none'; style-src 'sha256-{STYLE_HASH}'; frame-ancestors 'none'"
    page = REFUSAL_PAGE.format(heading=heading, message=escape(message), style=STYLE)
    return HTMLResponse(page, refusal.status, {"Content-Security-Policy": policy})


class AuthMiddleware:
    """Checks the caller, and turns errors into refusals before the server can log what they quote."""

    def __init__(self, app: ASGIApp, service: AnyStream, access: Access) -> None:
        self._app, self._service, self._access = app, service, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = False

        async def send_privately(message: Message) -> None:
            nonlocal started
            if message["type"] == "http.response.start":
                started = True
                headers = MutableHeaders(scope=message)
                headers.setdefault("Cache-Control", "no-store")
                headers.setdefault("X-Content-Type-Options", "nosniff")
                headers.setdefault("Cross-Origin-Resource-Policy", "same-origin")
            await send(message)

        scope.setdefault("state", {})["access"] = self._access
        reason: Refusal | Exception | None = self._objection(scope)
        if reason is None:
            try:
                return await self._app(scope, receive, send_privately)
            except Exception as error:
                reason = error
        refusal = self._service.refuse(reason, brings_input(scope))
        if not started:
            await refusal_response(refusal, Headers(scope=scope))(scope, receive, send_privately)
        return None

    def _objection(self, scope: Scope) -> Refusal | None:
        headers = Headers(scope=scope)
        if scope["path"] in OPEN_PATHS:
            return None
        if not self._access.admits(headers.get("authorization", "")):
            return Refusal(401, "Send the service's token, as `Authorization: Bearer TOKEN`.")
        # A web page can reach loopback under a name of its own, and browsers add Basic credentials unasked.
        if self._access.token is None and not _names_loopback(headers.get("host", "localhost")):
            return Refusal(
                403, "Without a token, the service answers only to localhost or a loopback address."
            )
        if scope["method"] not in ("GET", "HEAD") and _from_another_site(headers):
            return Refusal(403, "The service takes no requests from other sites' pages.")
        return None


def _names_loopback(host: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host}").hostname or "")
    except ValueError:
        return False


def _from_another_site(headers: Headers) -> bool:
    # Behind a proxy the Host header may have been rewritten, so the browser's own word comes first.
    if "sec-fetch-site" in headers:
        return headers["sec-fetch-site"] not in ("same-origin", "none")
    return "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")
