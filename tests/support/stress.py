"""Requests that ask a service to hold much."""

import pyarrow as pa

from streamfuse.service.codecs.arrow import ARROW, write_stream
from tests.support.probes import batch

MIB = 2**20


def get(path):
    return f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()


def padded(ids, size, *matchers, **options):
    """With a passed-through text of this size, or with null."""
    blobs = pa.array([size and "x" * size] * len(ids), pa.string())
    return batch(ids, *matchers, **options).append_column("blob", blobs)


def post_arrow(server, probes):
    return server.http.post("/v1/probes", content=write_stream(probes), headers={"content-type": ARROW})
