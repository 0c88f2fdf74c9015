"""A store to put alerts in, and a receiver to deliver them to."""

import json
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from streamfuse.plugin import Alert
from streamfuse.runtime.checkpoint import Checkpoint
from streamfuse.runtime.configuration import Configuration
from streamfuse.runtime.store import Store


def open_store(folder):
    return closing(Store(folder, Configuration.of(), ["face", "iris"]))


def log_alert(store, state, matcher="face", rule="matcher_failure", segment=None, key=None, **figures):
    alert = Alert(
        rule=rule,
        state=state,
        matcher=matcher,
        segment=segment,
        key=key,
        sequence=7,
        message=f"It is {state}.",
        figures=figures,
    )
    store.commit(Checkpoint(store.snapshot, alerts=[alert]))


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = server.status
        server.requests.append((self.path, self.headers))
        if status == 200:
            server.bodies.append(body)
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def receiver():
    """It answers with its `status`. `requests` holds each path and headers, `bodies` what it accepted."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.status, server.requests, server.bodies = 200, [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
