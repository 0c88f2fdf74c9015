"""Compiles the kernels before a service opens, so that its first answer does not wait for them."""

import threading
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from streamfuse.batch.build import make_batch
from streamfuse.plugin import AlertRule
from streamfuse.plugin.registry import Registry
from streamfuse.runtime.configuration import Configuration
from streamfuse.runtime.join.submission import Submission, galleries
from streamfuse.runtime.partition import Partition
from streamfuse.service.refusals import log

MATCHERS = ("a", "b")
PROBES, GALLERY = 48, 50  # enough labels for a learner to reach every kernel

# Longer than it takes to load kernels that are already compiled.
SILENT_SECONDS = 5.0


def warm_up(registry: Registry) -> None:
    """On a stream that is thrown away. Actors on this machine then find the kernels in numba's cache.

    It uses the default methods alone: a user's plugin must never be shown made-up probes.
    """
    rules = {
        name: {"enabled": entry.method.__module__.startswith("streamfuse.")}
        for name, entry in registry.entries(AlertRule).items()
    }
    configuration = Configuration.of({"rules": rules}, registry=registry).for_matchers(MATCHERS)
    notice = threading.Timer(SILENT_SECONDS, log.warning, ["Compiling the kernels. Later starts reuse them."])
    try:
        notice.start()
        for own in (configuration, configuration.patched({"fusion": "sum"})):
            list(Partition.in_memory(own).process(_batches()))
        for batch in _batches():
            Submission.of(batch, galleries(batch.schema, MATCHERS))
    finally:
        notice.cancel()


def _batches() -> Iterator[pa.RecordBatch]:
    """One for each kind of column that has kernels of its own."""
    scores = np.random.default_rng(0).random((PROBES, GALLERY)) + np.eye(PROBES, GALLERY)
    shortlists = [dict(enumerate(row)) for row in scores.tolist()]
    for column in (scores.astype(np.float32), scores, shortlists):
        yield make_batch(range(PROBES), dict.fromkeys(MATCHERS, column), truth=range(PROBES))
