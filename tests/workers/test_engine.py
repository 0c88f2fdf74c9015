"""Ray changes where the work is done, and nothing else."""

import re
from functools import cache
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamfuse import InputError, Scorer, SettingsError, StreamfuseError, make_batch
from streamfuse.runtime.engine import LocalEngine
from streamfuse.runtime.partition import Partition
from streamfuse_ray import RayScorer
from tests.support.engines import assert_same, cut, labels_of, opened, run, run_here, troubled_stream, watched

stream_of = cache(troubled_stream)


@pytest.fixture(scope="module", params=[1, 3], ids="{} workers".format)
def engine(request, cluster):
    with opened(request.param) as engine:
        yield engine


@settings(max_examples=8)
@given(
    seed=st.integers(0, 3),
    fault=st.sampled_from(["shuffled", "dead", "reversed"]),
    shortlist=st.sampled_from([None, 25]),
    size=st.integers(40, 2500),
    edges=st.lists(st.integers(0, 2200), max_size=8),
)
def test_answers_are_those_of_one_process_at_any_batch_size(engine, seed, fault, shortlist, size, edges):
    stream = stream_of(seed, fault, shortlist)
    expected = run_here(engine, [stream])
    assert {"matcher_failure", "system_error"} <= {alert.rule for alert in expected.alerts}
    quarantined = expected.results["matchers"].combine_chunks().field("iris").field("quarantined")
    assert 0 < quarantined.true_count < len(stream)

    # Repeated and neighbouring edges give empty batches and batches of one.
    edges = sorted([*range(0, len(stream), size), len(stream), *edges, *(edge + 1 for edge in edges[:2])])
    assert_same(run(engine, [stream[start:stop] for start, stop in pairwise(edges)]), expected)


def test_commands_between_batches_in_flight_take_effect_where_they_do_in_process(engine):
    def commanded(on):
        partition, stream = Partition.in_memory(engine.configuration, on), stream_of()[:1000]
        alerts, results = watched(partition), []
        commands = {
            2: lambda: partition.configure({"matchers": {"voice": {"mode": "shadow"}}}),
            4: lambda: partition.label(labels_of(stream[:300])),
            6: lambda: partition.configure({"matchers": {"voice": {"mode": None}, "face": {"weight": 2}}}),
            8: lambda: partition.accept("iris"),
        }
        for number, batch in enumerate(
            partition.process(cut(stream.drop_columns(["truth", "enrolled"]), 100))
        ):
            results += batch.to_pylist()
            commands.get(number, dict)()
        return results, alerts, partition.summary()

    results, alerts, summary = commanded(engine)
    assert summary["labelled"] == 300
    assert [row["sequence"] for row in results if "voice" not in row["counted"]] == list(range(300, 700))
    assert (results, alerts, summary) == commanded(LocalEngine())


def test_bad_input_raises_what_it_would_in_process(engine):
    good = stream_of()[:50]
    bad = good.set_column(0, "probe_id", pa.nulls(50, pa.string()))
    with pytest.raises(InputError) as here:
        run_here(engine, [bad])
    with pytest.raises(InputError) as there:
        run(engine, [good, bad, good])
    assert (type(there.value), str(there.value)) == (InputError, str(here.value))
    with pytest.raises(InputError, match=r"^There is no matcher called 'irs'\. Did you mean 'iris'\?$"):
        Partition.in_memory(engine.configuration, engine).accept("irs")
    assert_same(run(engine, [good]), run_here(engine, [good]))


def test_work_in_flight_is_bounded(engine):
    taken = []
    batches = (taken.append(batch) or batch for batch in cut(stream_of()[:600], 20))
    ahead = [
        len(taken) - done
        for done, _ in enumerate(Partition.in_memory(engine.configuration, engine).process(batches))
    ]
    assert max(ahead) == engine.capacity < 10


def test_the_scorer_takes_a_scorers_arguments_and_gives_its_answers(cluster):
    scores = np.random.default_rng(0).random((2, 40, 30))
    batch = make_batch(range(40), {"a": scores[0], "b": scores[1]})
    batches = cut(batch.append_column("camera", pa.array(["north", None] * 20).dictionary_encode()), 7)
    here = Scorer("zscore", top=3)
    with RayScorer("zscore", top=3, workers=1) as there:
        results = list(there.score_all(batches))
    assert results == list(here.score_all(batches))
    assert there.summary() == here.summary()
    with pytest.raises(StreamfuseError, match="closed"):
        there.score(batches[0])


@pytest.mark.parametrize("workers", [0, -1, 1.5, "2", 10**6])
def test_a_wrong_number_of_workers_is_refused(workers):
    with pytest.raises(SettingsError, match=re.escape(f"not {workers!r}")):
        RayScorer(workers=workers)


@pytest.mark.parametrize("text", ["soon", "0", "-3", "nan", "inf"])
def test_a_wrong_deadline_is_refused(text, monkeypatch):
    monkeypatch.setenv("STREAMFUSE_ACTOR_DEADLINE", text)
    with pytest.raises(SettingsError, match="STREAMFUSE_ACTOR_DEADLINE must be a number of seconds"):
        opened(1)
