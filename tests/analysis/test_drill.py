"""The drill's figures, against the same streams given to a Scorer by hand."""

import numpy as np
import pyarrow as pa
import pytest
from matplotlib.figure import Figure

from streamfuse import InputError, Scorer, SettingsError, drill
from streamfuse.analysis.drill import winners_of
from streamfuse.analysis.faults import FAULTS, Decay, Fault
from streamfuse.analysis.simulate import SimulatedMatcher, Simulation


def scores(probes=300, count=3, rank1=0.85, **options):
    matchers = tuple(SimulatedMatcher(name, rank1) for name in "abc"[:count])
    return Simulation(gallery=100, matchers=matchers, **options).batch(0, probes)


def with_sites(batch, sites=4):
    return batch.append_column("site", pa.array(np.arange(len(batch)) % sites))


def unlabelled(batch):
    return batch.drop_columns(["truth", "enrolled"])


def wrong(results, batch):
    pairs = zip(winners_of(results), results["match"].to_pylist(), strict=True)
    answers = [None if match is False else winner for winner, match in pairs]
    return {row for row, truth in enumerate(batch["truth"].to_pylist()) if answers[row] != truth}


def second_pass(first, second, **settings):
    scorer = Scorer(**settings)
    scorer.score(unlabelled(first))
    return scorer, wrong(scorer.score(unlabelled(second)), first)


@pytest.mark.parametrize("fusion", ["sum", "adaptive"])
def test_each_comparison_is_a_stream_of_its_own_with_as_long_to_learn(fusion):
    batch = scores()
    broken = Fault("shuffled", "a")(batch)
    figures = drill(batch, fusion=fusion).figures
    trial = figures["trials"][0]
    scorer, errors = second_pass(batch, broken, fusion=fusion)
    _, usual = second_pass(batch, batch, fusion=fusion)
    assert figures["healthy"]["errors"] == len(usual)
    assert trial["errors"] == {
        "with_quarantine": len(errors),
        "without_quarantine": len(second_pass(batch, broken, fusion=fusion, quarantine=False)[1]),
        "without_matcher": len(
            second_pass(batch, batch, fusion=fusion, matchers={"a": {"quarantined": True}})[1]
        ),
    }
    assert trial["delay"] == scorer.alerts[0].sequence + 1 - 300
    spoiled = {row for row in errors - usual if row < trial["delay"]}
    truth = batch["truth"].to_pylist()
    mended = {own.sequence - 300 for own in scorer.corrections if own.now == truth[own.sequence % 300]}
    assert (trial["corrections"]["spoiled"], trial["corrections"]["corrected"]) == (
        len(spoiled),
        len(spoiled & mended),
    )
    assert any(own["corrections"]["corrected"] for own in figures["trials"])


def test_a_threshold_counts_rejected_mates_and_matched_strangers():
    batch = scores(count=1, unenrolled=0.3)
    enrolled = sum(batch["enrolled"].to_pylist())
    closed, low, high = (drill(batch, fusion="sum", threshold=own).figures for own in (None, -1e9, 1e9))
    assert (closed["labelled"], low["labelled"]) == (enrolled, 300)
    assert low["healthy"]["errors"] == closed["healthy"]["errors"] + 300 - enrolled
    assert high["healthy"]["errors"] == enrolled


def test_one_segment_is_broken_and_its_own_probes_are_counted():
    batch = with_sites(scores(1200))
    report = drill(batch, by="site", segment=2, fusion="sum")
    assert (report.figures["probes"], report.figures["labelled"]) == (300, 300)
    for trial in report.figures["trials"]:
        assert (trial["alert"], trial["segment"]) == ("matcher_failure", "2"), trial
        assert (trial["other_segments"]["named"], trial["other_segments"]["answers_changed"]) == ([], 0), (
            trial
        )
    sample = batch[:1199]
    rows = sample["site"].to_numpy() == 2
    scorer, _ = second_pass(sample, Fault("shuffled", "a")(sample, rows), by="site", fusion="sum")
    assert report.figures["trials"][0]["delay"] == rows[: scorer.alerts[0].sequence + 1 - 1199].sum()
    assert "The alert named the segment in 18 of 18 trials" in repr(report)


@pytest.mark.parametrize("shortlist", [None, 10])
@pytest.mark.parametrize("kind", FAULTS)
def test_a_fault_in_some_rows_is_that_fault_there_and_none_elsewhere(kind, shortlist):
    batch, rows = scores(30, shortlist=shortlist), np.arange(30) % 3 == 1
    broken = Fault(kind, "a")(batch, rows)
    assert broken.filter(~rows).equals(batch.filter(~rows))
    assert broken.filter(rows).equals(Fault(kind, "a")(batch.filter(rows)))


@pytest.mark.parametrize("shortlist", [None, 10])
def test_a_decay_is_noticed_at_the_rank1_that_is_reported(shortlist):
    batch = scores(600, shortlist=shortlist)
    figures = drill(batch, decay=True, slide=6000, fusion="sum").figures
    assert (figures["false_alarms"], figures["healthy"]["alerts"]) == (0, [])
    trial = figures["trials"][0]
    assert trial["alert"] == "matcher_decay"
    assert trial["rank1"]["healthy"] > trial["rank1"]["at_alert"] > 0.5 > 0.05 > trial["rank1"]["at_end"]
    decay = Decay(batch, "a", [{mate} for mate in batch["truth"].to_pylist()])
    scorer = Scorer(fusion="sum")
    scorer.score(decay(np.arange(600) < trial["delay"] / 10))
    assert scorer.summary()["matchers"]["a"]["rank1"] == pytest.approx(trial["rank1"]["at_alert"], abs=0.03)


def test_a_decay_in_one_segment_needs_no_labels():
    report = drill(unlabelled(with_sites(scores(900), 3)), by="site", segment="1", decay=True, slide=3000)
    assert {trial["segment"] for trial in report.figures["trials"]} == {"1"}
    assert "No probe has a label" in repr(report)


def test_an_undefined_figure_has_no_bar():
    *_, plots = drill(scores(count=1)).sections(page=True)
    axes = Figure().subplots()
    plots.parts[0].draw(axes)
    assert len(axes.patches) == 2 * len(FAULTS)
    assert axes.get_legend_handles_labels()[1] == ["left in", "quarantined"]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"segment": "1"}, SettingsError, "--by"),
        ({"segment": "north", "by": "site"}, InputError, "with site 'north'. The input has 0"),
        ({"slide": 1000}, SettingsError, "--decay"),
        ({"slide": 10**9, "decay": True}, SettingsError, "300 to 200,000"),
        ({"limit": 0}, SettingsError, "at least 30"),
        ({"decay": True, "rules": {"matcher_decay": {"enabled": False}}}, SettingsError, "switch it off"),
    ],
)
def test_what_cannot_be_drilled_is_refused(arguments, error, message):
    with pytest.raises(error, match=message):
        drill(with_sites(scores(40)), **arguments)


@pytest.mark.parametrize("kind", FAULTS)
@pytest.mark.parametrize(
    "column",
    [
        pa.array([[1, 5, 2], None, [7, 3, 4], [1, 2, 9]], pa.list_(pa.int16(), 3)),
        pa.array(
            [[{"score": n, "id": n} for n in own] if own else None for own in ([1, 5], [], [7], [2, 9])]
        ),
    ],
)
def test_integer_scores_and_null_cells_outside_the_fault_keep_their_meaning(kind, column):
    batch = pa.record_batch({"probe_id": [*"pqrs"], "a": column})
    broken = Fault(kind, "a")(batch, np.array([False, False, True, True]))
    before, after = (Scorer(fusion="sum").score(own[:2]) for own in (batch, broken))
    assert before.equals(after)
