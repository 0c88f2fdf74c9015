"""The last hour of the service's running totals, so that a page has its charts as soon as it opens."""

import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from streamfuse.service.dashboard.agreement import RecentAgreement
from streamfuse.service.metrics.selection import telling_windows
from streamfuse.service.metrics.tally import Totals
from streamfuse.service.refusals import log_failure
from streamfuse.service.stream import AnyStream, Json

SAMPLE_SECONDS = 2
KEPT_MINUTES = 60
KEPT_SAMPLES = KEPT_MINUTES * 60 // SAMPLE_SECONDS + 1


@dataclass(frozen=True, kw_only=True)
class Sample:
    number: int
    time: float
    probes: int
    totals: dict[str, Totals]
    latencies: list[int]
    refused: int
    pending: int
    possible: dict[str, float]  # system_error's share, by basis


class SampleBuffer:
    def __init__(self, service: AnyStream) -> None:
        self._service = service
        self.agreement = RecentAgreement(summary := service.summary())
        self._samples = deque([self._sample(0, summary)], KEPT_SAMPLES)

    def samples(self, summary: Json) -> list[Sample]:
        """Oldest first, and ending with one that is taken now."""
        kept = list(self._samples)
        return [*kept, self._sample(kept[-1].number + 1, summary)]

    def _record(self) -> None:
        summary = self._service.summary()
        self._samples.append(self._sample(self._samples[-1].number + 1, summary))
        self.agreement.advance(summary)

    @contextmanager
    def recording(self) -> Iterator[None]:
        stop = threading.Event()
        thread = threading.Thread(target=self._record_until, args=[stop], name="history", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def _record_until(self, stop: threading.Event) -> None:
        while not stop.wait(SAMPLE_SECONDS):
            try:
                self._record()
            except Exception as error:
                log_failure("The dashboard missed a sample", error)

    def _sample(self, number: int, summary: Json) -> Sample:
        (probes, totals), now = self._service.totals(), time.time()
        traffic, windows = summary["traffic"], telling_windows(summary)
        return Sample(
            number=number,
            time=now,
            probes=probes,
            totals=totals,
            latencies=traffic["latency"]["counts"],
            refused=traffic["refused_input"],
            pending=traffic["pending"],
            possible={basis: window["share"] for basis, window in windows.items()},
        )
