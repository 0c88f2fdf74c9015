"""Recent figures stand beside lifetime ones, and counts by time are stored."""

import time
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pytest

from streamfuse import Scorer, make_batch
from streamfuse.runtime.partition import Partition
from streamfuse.runtime.store import Store, rollups
from tests.support.engines import configured, cut
from tests.support.streams import to_rounding

NOON = int(datetime(2026, 1, 5, 12, tzinfo=UTC).timestamp())


def probes(size, wrong_from, timed=True):
    """One every ten seconds, a third of them in the north. The labels are wrong from `wrong_from`."""
    scores = np.random.default_rng(0).normal(size=(2, size, 20))
    scores[:, :, 3] += 20
    scores[1, ::10] = np.nan
    truth = ["3" if n < wrong_from else "4" for n in range(size)]
    batch = make_batch(range(size), {"a": scores[0], "b": scores[1]}, truth=truth)
    batch = batch.append_column("site", pa.array(["south" if n % 3 else "north" for n in range(size)]))
    times = pa.array(NOON + 10 * np.arange(size), pa.timestamp("s", "UTC"))
    return batch.append_column("time", times) if timed else batch


def opened(directory):
    return closing(Store(directory, configured(("a", "b"), by="site"), ("a", "b")))


def test_recent_figures_forget_what_lifetime_ones_keep():
    whole, pieces = Scorer(by="site"), Scorer(by="site")
    batch = probes(2100, wrong_from=2000)
    whole.score(batch)
    list(pieces.score_all(cut(batch, 333)))

    summary = whole.summary()

    assert (summary["recent"]["probes"], summary["recent"]["rank1"]) == (850, 750 / 850)
    assert summary["rank1"] == 2000 / 2100
    assert summary["matchers"]["b"]["recent"]["failed"] == 0.1
    assert summary["segments"]["north"]["recent"]["probes"] == 700
    tops = batch["a"].flatten().to_numpy().reshape(-1, 20).max(axis=1)
    assert summary["matchers"]["a"]["recent"]["top_score"] == pytest.approx(tops[-850:].mean())
    assert pieces.summary()["segments"] == to_rounding(summary["segments"])


def test_rollups_go_by_the_probes_time_and_count_each_probe_once(out):
    batch = probes(120, wrong_from=100)
    with opened(out) as store:
        list(Partition(store).process(cut(batch[:50], 7)))
    with opened(out) as store:
        list(Partition(store).process([batch[50:]]))
        before = store.history(NOON, NOON + 3600, 600)
        store.flush()
        whole, north = (store.history(NOON, NOON + 3600, 600, segment) for segment in (None, "north"))

    assert whole == before
    assert [(own["time"], own["probes"], own["right"]) for own in whole] == [
        ("2026-01-05T12:00:00+00:00", 60, 60),
        ("2026-01-05T12:10:00+00:00", 60, 40),
    ]
    failed = Counter(n // 60 for n in range(120) if n % 10 == 0 and n % 3 == 0)
    assert [(own["probes"], own["matchers"]["b"]["failed"]) for own in north] == [
        (20, failed[0]),
        (20, failed[1]),
    ]


def test_without_a_time_the_commits_is_used_and_old_minutes_become_hours(out, monkeypatch):
    monkeypatch.setattr(rollups, "MINUTES_KEPT", -1)
    now = int(time.time())
    with opened(out) as store:
        list(Partition(store).process([probes(30, 30, timed=False), probes(400, 400)]))
        store.flush()

        assert [own["probes"] for own in store.history(now - 7200, now + 7200, 60)] == [30]
        assert [own["probes"] for own in store.history(NOON, NOON + 7200, 60)] == [360, 40]
