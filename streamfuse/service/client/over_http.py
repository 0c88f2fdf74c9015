"""The client over HTTP: one request at a time, which keeps the order."""

import json
import ssl
from collections import deque
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote, urlencode

import httpx
import pyarrow as pa

from streamfuse.service.client.transport import PassingError, error_for
from streamfuse.service.client.watchdog import Watchdog
from streamfuse.service.codecs.arrow import ARROW, write_stream


class OverHttp:
    def __init__(self, url: str, headers: dict[str, str], authority: bytes | None, patience: float) -> None:
        self._watchdog = Watchdog(self._is_silent, patience)
        self._http = httpx.Client(
            base_url=url,
            headers=headers,
            # httpx's default is a bundle of its own, which lacks an organization's authority.
            verify=ssl.create_default_context(cadata=authority.decode() if authority else None),
            timeout=httpx.Timeout(600, connect=10),
            trust_env=False,  # scores go to the given address and through no proxy
        )

    def exchange(
        self, unanswered: deque[pa.RecordBatch], more: Iterator[pa.RecordBatch]
    ) -> Iterator[pa.RecordBatch]:
        while unanswered or (batch := next(more, None)) is not None:
            if not unanswered:
                unanswered.append(batch)
            body = self._request("/v1/probes", write_stream(unanswered[0]), ARROW).content
            unanswered.popleft()
            yield pa.ipc.open_stream(body).read_next_batch()

    def act(self, action: str, body: bytes) -> Any:
        routes = {
            "labels": lambda: self._request("/v1/labels", body),
            "accept": lambda: self._request(f"/v1/matchers/{quote(body, safe='')}/accept", b""),
            "erase": lambda: self._request("/v1/erase", body),
            "summary": lambda: self._request("/v1/summary"),
            "alerts": lambda: self._request(f"/v1/alerts?after={int(body)}"),
            "corrections": lambda: self._request(f"/v1/corrections?after={int(body)}"),
            "dead_letters": lambda: self._request(f"/v1/dead-letters?{urlencode(json.loads(body))}"),
            "settings": lambda: self._request("/v1/settings"),
            "model": lambda: self._request(f"/v1/model?{urlencode(json.loads(body))}"),
            "configure": lambda: self._request("/v1/settings", body, method="PATCH"),
        }
        return routes[action]().json()

    def results(self, query: dict[str, int]) -> pa.Table:
        body = self._request(f"/v1/results?{urlencode(query)}", kind=ARROW).content
        return pa.ipc.open_stream(body).read_all()

    def close(self) -> None:
        self._http.close()

    def _is_silent(self, seconds: float) -> bool:
        try:
            self._http.head("/healthz", timeout=seconds)
        except httpx.TransportError as error:  # a service that is stopping refuses pings, and still answers
            return isinstance(error, httpx.TimeoutException) and not isinstance(error, httpx.PoolTimeout)
        return False

    def _request(
        self, path: str, body: bytes | None = None, kind: str = "application/json", method: str = "POST"
    ) -> httpx.Response:
        method, headers = "GET" if body is None else method, {"content-type": kind, "accept": kind}
        try:
            response = self._watchdog.call(
                lambda: self._http.request(method, path, content=body, headers=headers)
            )
        except httpx.TransportError as error:
            raise PassingError(str(error) or type(error).__name__) from error
        if response.status_code == 200:
            return response
        try:
            detail = str(response.json()["detail"])
        except (ValueError, LookupError, TypeError):  # from a proxy, or from another program
            detail = f"{response.url} answered {response.status_code} {response.reason_phrase}."
        raise error_for(response.status_code, detail)
