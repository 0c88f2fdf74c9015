"""The search behind `explain` after a month at a file a minute, and what a commit costs in each store."""

import tempfile
import time
from contextlib import closing
from itertools import count
from pathlib import Path
from unittest import mock

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from streamfuse.analysis.simulate import Simulation
from streamfuse.batch.schema import matcher_names
from streamfuse.runtime.configuration import Configuration
from streamfuse.runtime.partition import Partition
from streamfuse.runtime.store import Location, Store, StoreReader, merging, parts
from streamfuse.scoring.results import numbered
from tests.benchmarks.timing import best_times, table
from tests.support.stores import postgres

STREAM = Simulation(gallery=200)
MATCHERS = matcher_names(STREAM.batch(0, 1).schema)
DAY, MINUTES, PROBES_A_MINUTE, DAYS = 86_400, 1440, 60, 30


def opened(location, **options):
    return closing(Store(location, Configuration.of(), MATCHERS, **options))


def renumbered(results, first):
    results = numbered(results, first)
    ids = pc.binary_join_element_wise("probe-", results["sequence"].cast(pa.string()), "")
    return results.set_column(1, results.field(1), ids)


def search_seconds(folder, probes):
    with closing(StoreReader.read(folder)) as reader:
        wanted = f"probe-{probes // 2}"
        assert len(reader.search(wanted)) == 1
        start = time.process_time()
        (seconds,) = best_times(lambda: reader.search(wanted), rounds=5)
        return seconds, (time.process_time() - start) / 5


def month(folder):
    """One day's files are written and merged. The other days are copies of what that left, with new ids."""
    midnight, probes = (time.time() // DAY - DAYS) * DAY, MINUTES * PROBES_A_MINUTE
    with opened(folder) as store:
        (results,) = Partition(store).process([STREAM.batch(0, PROBES_A_MINUTE)])
        store.flush()
        for minute in range(MINUTES):
            first = minute * PROBES_A_MINUTE
            parts.write_part(store._results, first, [renumbered(results, first)], store.schema)
            store._database.put("parts", [(first, PROBES_A_MINUTE, midnight + 60 * minute)])
    yield "One day, not merged", MINUTES, probes, *search_seconds(folder, probes)
    with opened(folder) as store, mock.patch.object(merging, "WORK_SECONDS", 1e9):
        store.flush()
        merged = parts.listed(store._database)
        yield "One day, merged", len(merged), probes, *search_seconds(folder, probes)
        for part in merged:
            rows = pq.read_table(folder / "results" / parts.part_name(part.first)).to_batches()
            for day in range(1, DAYS):
                copies = (renumbered(own, day * probes + own["sequence"][0].as_py()) for own in rows)
                parts.write_part(store._results, day * probes + part.first, copies, store.schema)
                store._database.put("parts", [(day * probes + part.first, part.size, midnight + day * DAY)])
        yield "A month, merged", DAYS * len(merged), DAYS * probes, *search_seconds(folder, DAYS * probes)


def commits(locations, size):
    firsts = count(size * 1000, size)
    with opened(locations[0], horizon=10**6) as one, opened(locations[1], horizon=10**6) as other:
        batches = [STREAM.batch(next(firsts), size) for _ in range(30)]
        jobs = [(Partition(store), iter(batches)) for store in (one, other)]
        return best_times(*(lambda own=own: list(own[0].process([next(own[1])])) for own in jobs), rounds=30)


with tempfile.TemporaryDirectory() as scratch:
    rows = list(month(Path(scratch, "month")))
    table(
        ["Stream", "Files", "Probes", "Search", "Processor time", "Against the first"],
        [
            [name, f"{files:,}", f"{size:,}", f"{own:.2f} s", f"{cpu:.2f} s", f"{own / rows[0][3]:.2f}"]
            for name, files, size, own, cpu in rows
        ],
    )
    with postgres(fsync=True) as server:
        places = [Location(f"{scratch}/a"), Location(f"{scratch}/b", server.url)]
        rows = [(size, *commits(places, size)) for size in (1, 1000)]
    table(
        ["Probes in a commit", "SQLite", "PostgreSQL", "Ratio"],
        [[f"{size:,}", f"{a * 1e3:.1f} ms", f"{b * 1e3:.1f} ms", f"{b / a:.2f}"] for size, a, b in rows],
    )
