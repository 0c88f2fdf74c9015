"""A store to put alerts in, and a receiver to deliver them to."""

import json
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from streamfuse.plugin import Alert
from streamfuse.plugin.registry import Registry
from streamfuse.runtime.pipeline import Step
from streamfuse.runtime.store import Store
from streamfuse.scoring.plan import make_plan
from streamfuse.scoring.settings import make_settings


def open_store(folder):
    return closing(Store(folder, make_plan(make_settings(), ["face", "iris"], Registry()), []))


def log_alert(store, state, matcher="face", rule="matcher_failure", **figures):
    alert = Alert(
        rule=rule, state=state, matcher=matcher, sequence=7, message=f"It is {state}.", figures=figures
    )
    store.commit([Step(None, [alert], store.state)])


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
