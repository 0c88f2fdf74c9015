from contextlib import closing

import numpy as np
import pyarrow as pa
import pytest

from streamfuse import Alert, InputError, PluginError, Scorer, StorageError
from streamfuse.plugin import AlertRule, Fuser, Learner, hookimpl
from streamfuse.runtime.batcher import Job
from streamfuse.runtime.engine import LocalEngine
from streamfuse.runtime.partition import Partition
from streamfuse.runtime.store import Store
from tests.support.engines import MATCHERS, configured, cut, run
from tests.support.streams import eventful, to_rounding


@pytest.fixture(scope="module")
def undisturbed():
    batch, scorer = eventful(), Scorer()
    return batch, scorer.score(batch).to_pylist(), scorer


def test_a_quarantine_holds_from_the_probe_after_its_alert(undisturbed):
    _, results, scorer = undisturbed
    first = {(alert.rule, alert.state): alert for alert in reversed(scorer.alerts)}  # a cause may be revised
    assert sorted(first, key=lambda key: first[key].sequence) == [
        (rule, state) for rule in ("matcher_failure", "system_error") for state in ("firing", "resolved")
    ]
    out = range(scorer.alerts[0].sequence + 1, first["matcher_failure", "resolved"].sequence + 1)
    assert [row["sequence"] for row in results if "iris" not in row["counted"]] == list(out)
    assert all(results[sequence]["matchers"]["iris"]["contribution"] is None for sequence in out)
    assert [results[sequence]["scores"][0] for sequence in out] == pytest.approx(
        [sum(own["contribution"] or 0 for own in results[sequence]["matchers"].values()) for sequence in out]
    )


@pytest.mark.parametrize("seed", range(4))
def test_one_answer_at_any_batch_size_and_depth_in_flight_and_across_restarts(undisturbed, seed, tmp_path):
    batch, results, scorer = undisturbed
    rng = np.random.default_rng(seed)
    edges = np.unique([0, len(batch), *rng.integers(len(batch), size=10 + 40 * seed)])
    pieces = [batch.slice(start, size) for start, size in zip(edges, np.diff(edges), strict=False)]
    found, alerts = [], []

    for start in range(0, len(pieces), 12):
        with closing(Store(tmp_path, configured(), MATCHERS)) as store:
            partition = Partition(store, LocalEngine(1 + 3 * seed), commit_seconds=seed / 100)
            partition.listeners.append(lambda checkpoint: alerts.extend(checkpoint.alerts))
            found += partition.process(pieces[start : start + 12])

    assert pa.Table.from_batches(found).to_pylist() == results
    assert alerts == scorer.alerts
    assert partition.summary() == to_rounding(scorer.summary())


def test_no_more_than_the_engines_capacity_is_read_ahead(undisturbed):
    pieces = iter([undisturbed[0].slice(start, 1) for start in range(20)])

    next(Partition.in_memory(configured(), LocalEngine(capacity=3)).process(pieces))

    assert len(list(pieces)) == 17


def test_of_jobs_that_were_scored_together_only_the_bad_one_is_refused(undisturbed):
    batch, results, _ = undisturbed
    good = [batch.slice(start, 10) for start in range(0, 70, 10)]
    bad = good[0].set_column(0, "probe_id", pa.nulls(10, pa.string()))
    partition, outcomes = Partition.in_memory(configured(), LocalEngine(capacity=2)), []

    for work in [*good[:4], bad, *good[4:]]:
        partition.put(Job(work, outcomes.append))
    while not partition.idle:
        partition.advance()

    assert isinstance(outcomes.pop(4), InputError)
    assert pa.Table.from_batches(outcomes).to_pylist() == results[:70]


class Counting(Fuser, Learner):
    """Every score is the number of probes that it had seen at its last step."""

    name = "counting"
    seen: int = 0

    def start(self, matchers):
        return {"seen": 0}

    def observe(self, evidence, state):
        state["seen"] += len(evidence.sequence)

    def learn(self, matchers, state, statistics):
        return self.updated(seen=state["seen"])

    def fuse(self, ballot):
        return np.full(ballot.scores.shape[1:], float(self.seen))


@pytest.mark.parametrize(("size", "capacity"), [(7, 1), (50, 4), (150, 2)])
def test_a_learner_scores_with_what_came_before_each_fixed_step(undisturbed, size, capacity):
    configuration = configured(fusion=Counting(), normalizer="zscore")
    whole = run(LocalEngine(), [undisturbed[0][:150]], configuration).results

    assert run(LocalEngine(capacity), cut(undisturbed[0][:150], size), configuration).results.equals(whole)
    seen = [scores[0] for scores in whole["scores"].to_pylist()]
    assert len(set(seen)) == len(set(whole["plan"].to_pylist())) > 2
    assert all(count <= sequence and seen[int(count)] == count for sequence, count in enumerate(seen))


def scorer_with(observe):
    class Rule(AlertRule):
        name = "mine"
        quarantines = True

        def observe(self, evidence, state):
            return observe(evidence, state)

    class Plugin:
        STREAMFUSE_API = 2

        @hookimpl
        def streamfuse_rules(self):
            return [Rule]

    return Scorer(plugins=[Plugin()])


def firing(matcher, sequence):
    return Alert(rule="mine", state="firing", matcher=matcher, sequence=sequence, message="broken")


def test_the_last_matcher_is_never_removed(undisturbed):
    scorer = scorer_with(lambda seen, _: [firing(seen.matchers[n % 4], n) for n in seen.sequence])
    counted = scorer.score(undisturbed[0].slice(0, 6))["counted"].to_pylist()
    assert [len(names) for names in counted] == [4, 3, 2, 1, 1, 1]


@pytest.mark.parametrize(
    ("observe", "message"),
    [
        (lambda evidence, state: 1 / 0, "'mine' .* raised ZeroDivisionError"),
        (lambda evidence, state: [firing("nobody", 0)], "which it was not shown"),
        (lambda evidence, state: state.update(seen={1}), "JSON values"),
    ],
)
def test_a_faulty_rule_is_named_and_changes_nothing(undisturbed, observe, message):
    scorer = scorer_with(observe)
    with pytest.raises(PluginError, match=message):
        scorer.score(undisturbed[0].slice(0, 6))
    assert scorer.summary()["probes"] == 0


def test_one_rule_holds_several_alerts_open_and_a_new_cause_updates_one(undisturbed):
    script = [("disk", "full"), ("queue", "long"), ("disk", "full"), ("disk", "slow")]

    def observe(evidence, state):
        for sequence in evidence.sequence:
            key, cause = script[sequence]
            yield Alert(
                rule="mine", state="firing", key=key, sequence=sequence, message="", figures={"cause": cause}
            )

    scorer = scorer_with(observe)
    scorer.score(undisturbed[0][:4])

    assert [alert.sequence for alert in scorer.alerts] == [0, 1, 3]
    assert [alert["figures"]["cause"] for alert in scorer.summary()["open_alerts"]] == ["slow", "long"]


@pytest.mark.parametrize("capacity", [1, 3])
def test_what_was_read_before_an_unreadable_batch_is_answered(undisturbed, capacity):
    def works():
        yield from cut(undisturbed[0][:20], 5)
        raise InputError("Unreadable.")

    partition, answered = Partition.in_memory(configured(), LocalEngine(capacity)), []
    with pytest.raises(InputError, match="Unreadable"):
        answered += partition.process(works())

    assert sum(map(len, answered)) == partition.summary()["probes"] == 20


def test_a_bad_job_is_refused_even_if_the_commit_before_it_fails(undisturbed, monkeypatch):
    def full(checkpoint):
        raise StorageError("The disk is full.")

    partition, outcomes = Partition(Partition.in_memory(configured()).store, commit_seconds=60), []
    monkeypatch.setattr(partition.store, "commit", full)
    for batch in (undisturbed[0][:5], undisturbed[0][5:10].drop_columns(["probe_id"])):
        partition.put(Job(batch, outcomes.append))

    partition.advance()
    with pytest.raises(StorageError):
        partition.advance()

    assert [type(outcome) for outcome in outcomes] == [StorageError, InputError]
