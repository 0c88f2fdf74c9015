from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from streamfuse import Alert, PluginError, Scorer
from streamfuse.monitor.state import decode_state, encode_state
from streamfuse.plugin import AlertRule, hookimpl
from streamfuse.runtime.engine import LocalEngine
from streamfuse.runtime.pipeline import Pipeline
from tests.support.streams import eventful, to_rounding


@pytest.fixture(scope="module")
def undisturbed():
    batch, scorer = eventful(), Scorer()
    return batch, scorer.score(batch).to_pylist(), scorer


def test_a_quarantine_holds_from_the_probe_after_its_alert(undisturbed):
    batch, results, scorer = undisturbed
    assert [(alert.rule, alert.state) for alert in scorer.alerts] == [
        (rule, state) for rule in ("matcher_failure", "system_error") for state in ("firing", "resolved")
    ]
    out = range(scorer.alerts[0].sequence + 1, scorer.alerts[1].sequence + 1)
    assert [row["sequence"] for row in results if "iris" not in row["counted"]] == list(out)
    others = Scorer().score(batch.slice(out.start, len(out)).drop_columns(["iris"]))
    assert [results[sequence]["scores"] for sequence in out] == others["scores"].to_pylist()


@pytest.mark.parametrize("seed", range(4))
def test_one_answer_at_any_batch_size_and_depth_in_flight_and_across_restarts(undisturbed, seed):
    batch, results, scorer = undisturbed
    rng = np.random.default_rng(seed)
    engine = replace(scorer._pipeline.engine, capacity=1 + 3 * seed)
    edges = np.unique([0, len(batch), *rng.integers(len(batch), size=10 + 40 * seed)])
    pieces = [batch.slice(start, size) for start, size in zip(edges, np.diff(edges), strict=False)]
    state, steps = None, []
    for start in range(0, len(pieces), 12):
        pipeline = Pipeline(engine, state)
        steps += pipeline.process(pieces[start : start + 12])
        state = decode_state(encode_state(pipeline.state))
    assert pa.Table.from_batches(step.results for step in steps).to_pylist() == results
    assert [alert for step in steps for alert in step.alerts] == scorer.alerts
    assert pipeline.summary() == to_rounding(scorer.summary())


def test_no_more_than_the_engines_capacity_is_read_ahead(undisturbed):
    batch, _, scorer = undisturbed
    pieces = iter([batch.slice(start, 10) for start in range(0, 200, 10)])
    next(Pipeline(LocalEngine(scorer._pipeline.plan, capacity=3)).process(pieces))
    assert len(list(pieces)) == 17


def scorer_with(observe):
    class Rule(AlertRule):
        name = "mine"
        quarantines = True

        def observe(self, evidence, state):
            return observe(evidence, state)

    class Plugin:
        STREAMFUSE_API = 1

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
