"""What the notifiers that post JSON share."""

import ssl
from functools import cache
from typing import Any, Self

import httpx
from pydantic import Field, FilePath, HttpUrl, model_validator

from streamfuse.plugin import Notifier

TIMEOUT = httpx.Timeout(10.0)


class PostingNotifier(Notifier):
    url: str = Field(repr=False, description="the receiver; user:password@ is sent as HTTP Basic")
    token_file: FilePath | None = Field(None, description="a bearer token, read afresh for each delivery")
    stream: str | None = Field(None, min_length=1, description="sent in place of the stream's own name")

    @model_validator(mode="after")
    def _is_http(self) -> Self:
        # Not by the field's type: that complaint would repeat the URL, secrets and all.
        try:
            HttpUrl(self.url)
            reachable = bool(httpx.URL(self.url).host)
        except (ValueError, httpx.InvalidURL):
            reachable = False
        if not reachable:
            raise ValueError("url must look like http://HOST:PORT/PATH or https://HOST/PATH")
        return self

    def _post(self, url: httpx.URL, body: Any) -> None:
        request = httpx.Request("POST", url, json=body, extensions={"timeout": TIMEOUT.as_dict()})
        if self.token_file:
            request.headers["Authorization"] = f"Bearer {self._token()}"
        elif url.userinfo:
            request = next(httpx.BasicAuth(url.username, url.password).auth_flow(request))
        # A bare transport, unlike a client, logs no URL and knows nothing of redirects or proxies.
        with httpx.HTTPTransport(verify=_system_trust()) as transport:
            response = transport.handle_request(request)
            response.close()
        if not response.is_success:
            raise ConnectionError(f"the receiver answered {response.status_code}")

    def _token(self) -> str:
        assert self.token_file
        token = self.token_file.read_text(encoding="utf-8-sig").strip()
        # The HTTP library would refuse it too, but would quote it.
        if not (token and token.isascii() and token.isprintable()):
            raise ValueError(f"{self.token_file} must hold one line of ASCII")
        return token


@cache
def _system_trust() -> ssl.SSLContext:
    return ssl.create_default_context()
