"""Runs recorded input through a pipeline and into a store."""

import time
from collections.abc import Iterable, Iterator

from streamfuse.batch.chunk import Work
from streamfuse.batch.schema import TARGET_BATCH_BYTES
from streamfuse.plugin import Alert
from streamfuse.runtime.pipeline import Pipeline, Step
from streamfuse.runtime.store import Store

# A commit waits for the disk, so quick batches share one. A crash costs at most this much work.
COMMIT_SECONDS = 0.25


def replay(works: Iterable[Work], pipeline: Pipeline, store: Store) -> Iterator[list[Alert]]:
    """Yields the alerts of each commit."""
    for steps in _grouped(pipeline.process(works)):
        store.commit(steps)
        if store.flush_due:
            store.flush()
        yield [alert for step in steps for alert in step.alerts]


def _grouped(steps: Iterable[Step]) -> Iterator[list[Step]]:
    group: list[Step] = []
    size, due = 0, time.monotonic() + COMMIT_SECONDS
    for step in steps:
        group.append(step)
        size += 0 if step.results is None else step.results.get_total_buffer_size()
        if size >= TARGET_BATCH_BYTES // 4 or time.monotonic() >= due:
            yield group
            group, size, due = [], 0, time.monotonic() + COMMIT_SECONDS
    if group:
        yield group
