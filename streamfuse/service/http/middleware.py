"""What every HTTP request passes first, whichever route it is for."""

from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from streamfuse.service.access import Access, is_loopback
from streamfuse.service.refusals import RETRY_SECONDS, Refusal
from streamfuse.service.stream import AnyStream

OPEN_PATHS = ("/healthz", "/readyz")


def refusal_response(refusal: Refusal) -> JSONResponse:
    response = JSONResponse({"detail": refusal.message}, refusal.status)
    if refusal.passing:
        response.headers["Retry-After"] = str(RETRY_SECONDS)
    if refusal.status == 401:
        for scheme in ("Bearer", "Basic"):
            response.headers.append("WWW-Authenticate", f'{scheme} realm="streamfuse"')
    return response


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
            await send(message)

        reason: Refusal | Exception | None = self._objection(scope)
        if reason is None:
            try:
                return await self._app(scope, receive, send_privately)
            except Exception as error:
                reason = error
        refusal = self._service.refuse(reason)
        if not started:
            await refusal_response(refusal)(scope, receive, send_privately)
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
        if scope["method"] not in ("GET", "HEAD") and "origin" in headers and not _same_origin(headers):
            return Refusal(403, "The service takes no requests from other sites' pages.")
        return None


def _names_loopback(host: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host}").hostname or "")
    except ValueError:
        return False


def _same_origin(headers: Headers) -> bool:
    # Behind a proxy the Host header may have been rewritten, so the browser's own word comes first.
    own_page = headers.get("sec-fetch-site") == "same-origin"
    return own_page or headers["origin"].partition("://")[2] == headers.get("host")
