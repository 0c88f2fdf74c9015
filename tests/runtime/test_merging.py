import time
from contextlib import closing

import pytest

from streamfuse.errors import StorageError
from streamfuse.runtime.outbox.results import read_page
from streamfuse.runtime.store import StoreReader, parts
from streamfuse.runtime.store.folder import Folder
from tests.support.stored import crash, feed, open_store, probes, stored
from tests.support.stores import Files

HOUR, DAY = 3600, 86_400


@pytest.fixture
def clock(monkeypatch):
    """Seconds since some midnight. S3's client has a clock of its own."""
    now = [0]
    monkeypatch.setattr(time, "time", lambda: 20_000.0 * DAY + now[0])
    return now


def fill(store, clock, times):
    given = []
    for clock[0] in times:
        given += feed(store, probes(store.snapshot.probes, 2))
        store.flush()
    return given


def firsts(out):
    return [int(name[13:28]) for name in Files(out).names() if name.startswith("results/part-")]


def test_the_parts_of_a_past_hour_and_then_of_a_past_day_become_one(out, clock):
    with closing(open_store(out)) as store:
        given = fill(store, clock, [0, 60, 120, HOUR, HOUR + 60])
        assert firsts(out) == [0, 6, 8]
        given += fill(store, clock, [DAY])

        assert firsts(out) == [0, 10]
        assert stored(out) == read_page(store, 0, 99).to_pylist() == given
        assert store.results([7, 1]).to_pylist() == [given[7], given[1]]
        assert store.search("p5").to_pylist() == [given[5]]


@pytest.mark.parametrize("step", [(Folder, "remove"), (parts, "reaches_beyond"), (parts, "read_rows")])
def test_a_merge_that_a_crash_cuts_short_is_settled_by_the_next_start(out, clock, monkeypatch, step):
    def fail(*_):
        raise OSError("Killed")

    store = open_store(out)
    given = fill(store, clock, [0, 60, 120])
    clock[0] = HOUR
    with monkeypatch.context() as patch:
        patch.setattr(*step, fail)
        with pytest.raises(StorageError, match="Killed"):
            store.flush()
    crash(store)

    with closing(StoreReader.read(out)) as reader:
        assert reader.search("p3").to_pylist() == [given[3]]
        assert read_page(reader, 0, 99).to_pylist() == given
    open_store(out).close()
    assert stored(out) == given


def test_a_follower_misses_nothing_that_is_merged_under_it(out, clock):
    with closing(open_store(out)) as store:
        given = fill(store, clock, [0, 60, 120])
        follower = store.results_from(0)
        seen = next(follower).to_pylist()
        given += fill(store, clock, [HOUR])

        assert seen + [row for batch in follower for row in batch.to_pylist()] == given


@pytest.mark.parametrize("out", ["sqlite"], indirect=True)
@pytest.mark.parametrize("spoil", [Files.remove, lambda files, name: files.write(name, b"damaged")])
def test_a_part_that_is_away_or_damaged_can_be_put_back(out, clock, spoil):
    files, name = Files(out), f"results/{parts.part_name(4)}"
    with closing(open_store(out)) as store:
        given = fill(store, clock, [0, 60, 120, 180, 240])
        copy = files.read(name)
        spoil(files, name)
        given += fill(store, clock, [HOUR, HOUR + 60])
        files.write(name, copy)

    assert firsts(out) == [0, 4, 6, 10, 12]
    assert stored(out) == given


@pytest.mark.parametrize("out", ["sqlite"], indirect=True)
def test_merging_keeps_no_result_much_beyond_its_retention(out, clock):
    with closing(open_store(out, retention_seconds=DAY)) as store:
        given = fill(store, clock, [0, 60, 23 * HOUR, DAY, DAY + 120])
        assert stored(out) == given[4:]
