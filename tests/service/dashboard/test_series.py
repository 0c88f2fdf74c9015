from bisect import bisect_left

import numpy as np
import pytest

from streamfuse.service.dashboard.series import POINTS, Span, spans, steadied
from streamfuse.service.metrics.traffic import LATENCY_BOUNDS


@pytest.mark.parametrize("minutes", [5, 15, 60])
def test_any_window_has_few_points_and_they_stay_put(sample, minutes):
    samples = [sample(number, probes=6 * number) for number in range(2000)]
    before, after = spans(samples[:-1], minutes), spans(samples, minutes)
    assert POINTS - 1 <= len(after) <= POINTS
    assert after[-1].end.time - after[0].start.time == pytest.approx(60 * minutes, rel=0.01)
    assert {span.throughput for span in after} == {3}
    assert {span.end.number for span in after[:-1]} <= {span.end.number for span in before}


@pytest.mark.parametrize("quantile", [0.5, 0.99])
def test_latency_from_buckets_is_near_the_true_quantile(sample, quantile):
    seconds = np.random.default_rng(0).uniform(0.01, 0.25, 10_000)
    counts = np.bincount([bisect_left(LATENCY_BOUNDS, each) for each in seconds], minlength=14)
    span = Span(sample(0, latencies=[5] * 14), sample(1, latencies=counts + 5))
    assert span.latency(quantile) == pytest.approx(np.quantile(seconds, quantile), rel=0.03)
    assert Span(span.end, span.end).latency(quantile) is None


def test_thin_traffic_is_averaged_over_enough_probes(sample):
    samples = [sample(number, probes=number, backing=number // 2) for number in range(100)]
    last = Span(*samples[-2:])
    assert (last.share("backing", "face"), steadied(samples, last).share("backing", "face")) == (0, 0.5)
