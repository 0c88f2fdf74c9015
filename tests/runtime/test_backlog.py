"""`score_one` answers before the monitor has seen a probe. Nothing may show it: `score` is the definition."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta

import numpy as np
import pytest

from streamfuse import InputError, PluginError, Scorer, fit, make_batch
from streamfuse.monitor.agreement import Agreement
from streamfuse.plugin import AlertRule
from streamfuse.runtime import backlog
from streamfuse.scoring.answer import Answer
from tests.support.crashes import assert_same
from tests.support.methods import FUSERS, NORMALIZERS, labelled

IDS = [f"p{number:03d}" if number % 7 else f"é{number}" for number in range(120)]
LISTS, ROWS, MIXED = ("list", "list", "list"), ("f4", "f4", "f4"), ("f8", "list", "i4")


@pytest.fixture(autouse=True)
def waited(monkeypatch):
    """The probes that were answered ahead of their batch. A slow machine must not change which."""
    found, answer = [], backlog.Backlog.answer

    def recording(self, probe):
        found.extend(filter(None, [given := answer(self, probe)]))
        return given

    monkeypatch.setattr(backlog.Backlog, "answer", recording)
    monkeypatch.setattr(backlog, "MOST_SECONDS", 1e6)
    return found


def queries(kinds, size, seed=0, broken=(), odd=0.0, labels=0.0, names="xyz"):
    """Scores have ties and gaps. The first matcher is noise on the `broken` probes."""
    rng = np.random.default_rng(seed)
    for number in range(size):
        mate, scores = rng.integers(len(IDS)), {}
        for name, kind in zip(names, kinds, strict=False):
            row = rng.normal(6, 1, len(IDS))
            row[mate] += 0 if name == names[0] and number in broken else 4
            row = np.round(row, rng.choice([1, 6]))
            if kind == "list":
                best = np.argsort(-row)[: rng.choice([0, 1, 3, 25, 60], p=[0.02, 0.03, 0.05, 0.5, 0.4])]
                scores[name] = None if rng.random() < 0.03 else {IDS[n]: row[n] for n in best}
            else:
                row[rng.random(len(IDS)) < 0.02 * (kind[0] == "f")] = np.nan
                scores[name] = (row * (1 if kind[0] == "f" else 10)).astype(kind)
        query = {"scores": scores, "gallery": IDS}
        if rng.random() < labels:
            query["truth"] = IDS[mate] if rng.random() < 0.7 else False
        if rng.random() < odd:
            spoil(query, rng)
        yield query


def spoil(query, rng):
    """Something that a check drops or refuses, or that only looks like it."""
    scores = query["scores"]
    name = rng.choice(list(scores))
    own, how = scores[name], rng.integers(9)
    value = float(rng.choice([-1, 9999, -999, -3, np.inf, np.nan, 8e37, -8e37, 1e-320]))
    if how == 0:
        del scores[name]
    elif how == 1:
        query["truth"] = rng.choice(IDS).upper()
    elif how == 2:
        query["probe_id"] = ""
    elif isinstance(own, np.ndarray):
        if own.dtype.kind == "f":
            own /= rng.choice([1, 20])
            own[rng.integers(len(own))] = value
    elif own and how < 5:
        scale = rng.choice([1, 20])
        scores[name] = {candidate: score / scale for candidate, score in own.items()} | {"p500": value}
    elif own and how < 7:
        scores[name] = {candidate.upper(): score for candidate, score in own.items()}
    elif own:
        scores[name] = [*own.items(), (next(iter(own)), 7.0), ("-1", 50.0), (None, 60.0), (8, None)]


def by_definition(scorer, number, scores, truth=None, probe_id=None, gallery=None, time=None, context=None):
    runs = {name: own[None] if isinstance(own, np.ndarray) else [own] for name, own in scores.items()}
    batch = make_batch(
        [number if probe_id is None else probe_id],
        runs,
        gallery=gallery,
        time=time and [time],
        context={name: [value] for name, value in (context or {}).items()},
    )
    return Answer.of(scorer.score(batch, None if truth is None else [truth]))


def outcome(call, *args, **options):
    try:
        return call(*args, **options)
    except (InputError, PluginError) as error:
        return str(error)


def compare(stream, between=None, **settings):
    """Returns the scorer, and the messages of the refusals."""
    one, batched, refusals, number = Scorer(**settings), Scorer(**settings), [], 0
    for query in stream:
        expected = outcome(by_definition, batched, number, **query)
        assert outcome(one.score_one, **query) == expected
        if isinstance(expected, str):
            refusals.append(expected)
        else:
            number += 1
            if between:
                assert between(one, number) == between(batched, number)
    assert (one.alerts, one.corrections) == (batched.alerts, batched.corrections)
    assert_same(one.summary(), batched.summary())
    return one, refusals


@pytest.mark.parametrize("kinds", [LISTS, ROWS, MIXED])
@pytest.mark.parametrize("fusion", ["adaptive", "sum", "rrf"])
def test_a_quarantine_begins_and_ends_at_the_same_probe(kinds, fusion, waited):
    scorer, _ = compare(queries(kinds, 180, broken=range(40, 120), labels=0.3), fusion=fusion)
    states = [alert.state for alert in scorer.alerts if alert.rule == "matcher_failure"]
    assert states == ["firing", "resolved"]
    assert len(waited) > 130


@pytest.mark.parametrize("seed", range(12))
def test_odd_input_is_read_or_refused_alike(seed, waited):
    rng = np.random.default_rng(seed)
    options = [
        {"mode": "shadow"},
        {"quarantined": True},
        {"weight": 2},
        {"missing": -3},
        {"direction": "distance"},
    ]
    _, refusals = compare(
        queries([LISTS, ROWS, MIXED][seed % 3], 60, seed, odd=0.3, labels=0.3),
        normalizer=["surprisal", "zscore"][seed % 2],
        top=int(rng.choice([1, 10, 30, 500])),
        threshold=5,
        matchers={"y": options[seed % 5]},
    )
    assert refusals
    assert waited


@pytest.mark.parametrize(
    "methods", [*({"normalizer": own} for own in NORMALIZERS), *({"fusion": own} for own in FUSERS)], ids=str
)
def test_every_built_in_method_gives_the_same_answer(methods):
    model = fit(
        labelled("xyz", probes=200), fpir=None, **({"normalizer": "wscore", "fusion": "sum"} | methods)
    )
    for kinds in (LISTS, MIXED):
        compare(queries(kinds, 6, seed=1), model=model)


def test_probabilities_and_matches_follow_late_labels(waited):
    stream = list(queries(ROWS, 260, labels=1.0))
    labels = [query.pop("truth") for query in stream]

    def label(scorer, probes):
        return probes % 50 or scorer.label({n: labels[n] for n in range(probes - 50, probes)})

    compare(stream, label, fusion="adaptive", fpir=0.2)
    assert any(answer.probability is not None and answer.match is not None for answer in waited)


def test_a_quarantine_holds_in_its_segment_alone(waited):
    stream = list(queries(LISTS, 160, broken=range(40, 160, 2)))
    for number, query in enumerate(stream):
        site = "late" if number == 77 else "" if number == 91 else "ab"[number % 2]
        query |= {"context": {"site": site}, "time": datetime(2025, 1, 1) + timedelta(hours=number)}
    scorer, _ = compare(stream, by="site", fusion="sum")
    assert [alert.segment for alert in scorer.alerts if alert.rule == "matcher_failure"] == ["a"]
    assert len(waited) > 130


def rising(query, _):
    query["scores"]["x"] = {candidate: float(np.log(n + 2)) for n, candidate in enumerate(IDS[:30])}


def mates_last(query, number):
    order = [IDS[number], *IDS[80:90]]
    query["scores"] = {name: dict(zip(order[::-1], range(20, 9, -1), strict=True)) for name in "xyz"}
    query["truth"] = IDS[number]


def strangers(query, number):
    query["scores"]["x"] = {1000 + 10 * number + place: 9.0 - place for place in range(2)}


@pytest.mark.parametrize(
    ("change", "message"),
    [(rising, "as distances do"), (mates_last, "its lowest score"), (strangers, "no candidate in common")],
)
def test_a_check_that_remembers_refuses_at_the_same_probe(change, message):
    stream = list(queries(LISTS, 16))
    for number, query in enumerate(stream):
        change(query, number)
    _, refusals = compare(stream)
    assert message in refusals[0]


def test_other_calls_come_after_the_probes_that_were_answered(tmp_path):
    batch = make_batch(["other"], {name: [{"p001": 2.0, "p002": 1.0}] for name in "xyz"})

    def interrupt(scorer, probes):
        if probes == 5:
            return scorer.score(batch)
        if probes == 10:
            return list(scorer.score_all([batch, batch]))
        if probes == 15:
            return scorer.configure(top=3, matchers={"z": {"mode": "off"}})
        if probes == 20:
            scorer.save(tmp_path / "saved")
            return Scorer.load(tmp_path / "saved").summary()["probes"]
        return probes == 25 and repr(scorer)

    compare(queries(MIXED, 30), interrupt)


def test_the_caller_may_change_its_objects_afterwards():
    def reusing():
        gallery, rows, site = list(IDS), {name: np.empty(len(IDS), "f4") for name in "xyz"}, {}
        for number, query in enumerate(queries(ROWS, 20, labels=1.0)):
            for name, row in rows.items():
                row[:] = query["scores"][name]
            if number == 10:
                gallery.reverse()
            site["site"] = "ab"[number % 2]
            yield query | {"scores": rows, "gallery": gallery, "context": site}

    compare(reusing(), by="site")


def test_a_plugin_sees_each_probe_at_once_and_may_fail_on_it():
    class Picky(AlertRule):
        name = "picky"

        def observe(self, evidence, state):
            if (evidence.count == 3).any():
                raise RuntimeError("three")
            return ()

    _, refusals = compare(queries(LISTS, 25), rules=[Picky()])
    assert "three" in refusals[0]


def test_an_alert_is_logged_with_the_first_call_after_a_pause(monkeypatch, caplog):
    monkeypatch.setattr(backlog, "MOST_SECONDS", -1.0)
    scorer = Scorer(fusion="sum", threshold=1e9, rules={"system_error": {"expected_rejections": 0.01}})
    for query in queries(LISTS, 60):
        scorer.score_one(**query)
    assert "system_error" in caplog.text


def test_a_late_failure_of_the_monitor_costs_one_probe(monkeypatch, caplog):
    def observe(self, evidence, state):
        if (evidence.count == 2).any():
            raise InputError("two")

    scorer = Scorer()
    for size in (3, 3, 2, 3):
        scorer.score_one({"x": dict(zip("abc", range(size, 0, -1), strict=False))}, probe_id=size)
    monkeypatch.setattr(Agreement, "observe", observe)
    assert scorer.summary()["probes"] == 3
    assert "Probe '2' was answered" in caplog.text


def test_threads_take_turns():
    scorer, stream, start = Scorer(), list(queries(LISTS, 80)), threading.Barrier(4)

    def serve(own):
        start.wait()
        return [(scorer.score_one(**query, probe_id="p"), query) for query in own]

    with ThreadPoolExecutor(4) as pool:
        served = [pair for own in pool.map(serve, [stream[n::4] for n in range(4)]) for pair in own]
    alone = Scorer()
    for answer, query in sorted(served, key=lambda pair: pair[0].sequence):
        assert answer == by_definition(alone, "p", **query)
