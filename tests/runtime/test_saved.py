"""A Scorer that is saved and loaded goes on as if it had not been."""

import json
import stat
from contextlib import suppress
from zipfile import ZipFile

import numpy as np
import pytest

from streamfuse import Scorer, SettingsError, StorageError
from streamfuse.plugin import Alert, AlertRule, Normalizer
from streamfuse.runtime import saved
from streamfuse.runtime.store import memory
from tests.support.engines import cut, labels_of, troubled_stream
from tests.support.methods import labelled


class Times(Normalizer):
    name = "times"
    by: float = 2

    def normalize(self, scores, rows):
        return scores * self.by


class Counting(AlertRule):
    name = "counting"

    def observe(self, evidence, state):
        state["seen"] = state.get("seen", 0) + len(evidence.sequence)
        return ()

    def report(self, matchers, state):
        return state


class Suspicious(AlertRule):
    """It asks for corrections that reach back past a save."""

    name = "suspicious"
    quarantines = True

    def observe(self, evidence, state):
        if 715 in evidence.sequence:
            about = {"rule": self.name, "matcher": "face", "sequence": 715, "figures": {"onset": 500}}
            yield Alert(**about, state="firing", message="")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "scorer.zip"


@pytest.mark.parametrize("settings", [{"fusion": "sum", "threshold": 25.0}, {"fusion": "adaptive"}])
def test_it_continues_exactly_however_often_it_is_saved(settings, path):
    stream = troubled_stream()[:1400]
    kept, restored, quarantines = *(Scorer(**settings, plugins=[Suspicious]) for _ in range(2)), 0
    for number, batch in enumerate(cut(stream.drop_columns("truth"), 140)):
        restored.save(path)
        restored = Scorer.load(path, [Suspicious])
        quarantines += restored.summary()["matchers"].get("face", {}).get("quarantined", 0)
        assert restored.score(batch).equals(kept.score(batch))
        # Each label comes twice, and only after a save.
        labels = labels_of(stream[max(number - 2, 0) * 140 : number * 140])
        assert restored.label(labels) == kept.label(labels)
        if number == 2:
            changes = {**settings, "top": 3, "matchers": {"voice": {"mode": "shadow"}}}
            assert restored.configure(**changes) == kept.configure(**changes)
    assert quarantines
    assert kept.corrections or "threshold" not in settings
    assert (restored.alerts, restored.corrections) == (kept.alerts, kept.corrections)
    assert (restored.summary(), restored.settings()) == (kept.summary(), kept.settings())


def test_it_numbers_and_forgets_the_same_probes(path, monkeypatch):
    monkeypatch.setattr(memory, "HORIZON_BYTES", 10_000)
    rows = np.random.default_rng(0).normal(size=(12, 20, 30))
    kept = Scorer(fusion="sum")
    for own in rows[:10]:
        kept.score({"x": own})
    kept.save(path)
    restored = Scorer.load(path)
    for scorer in (kept, restored):
        assert scorer.score({"x": rows[10]})["probe_id"][0].as_py() == "200"
    labels = dict.fromkeys(range(220), 0)
    assert 0 < len((answer := kept.label(labels))["unknown"]) < 220
    assert restored.label(labels) == answer


def test_the_file_is_private_and_holds_only_json_and_arrow(path):
    scorer = Scorer()
    scorer.score(labelled())
    scorer.save(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert set(ZipFile(path).namelist()) == {"scorer.json", "state.json", "results/0.arrows"}


def test_a_failed_save_leaves_the_last_one(path, monkeypatch):
    scorer = Scorer()
    scorer.save(path)
    scorer.score(labelled())

    def full(state):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(saved, "encode_state", full)
    with pytest.raises(StorageError, match="No space left"):
        scorer.save(path)
    assert list(path.parent.iterdir()) == [path]
    assert Scorer.load(path).summary()["probes"] == 0


def test_it_needs_its_plugins_again(path):
    scorer = Scorer(Times(by=3), "sum", plugins=[Counting])
    scorer.score(batch := labelled())
    scorer.save(path)
    for given, lacking in ((Times, "rule called 'counting'"), (Counting, "normalizer called 'times'")):
        with pytest.raises(SettingsError, match=f"no {lacking}.*plugins="):
            Scorer.load(path, [given])
    restored = Scorer.load(path, [Times, Counting])
    assert restored.score(batch).equals(scorer.score(batch))
    assert restored.summary()["rules"]["counting"] == {"seen": 240}


def test_a_rule_that_is_new_starts_at_the_next_probe(path):
    scorer = Scorer()
    scorer.score(labelled())
    scorer.save(path)
    restored = Scorer.load(path, [Counting])
    restored.score(labelled(probes=7))
    assert (restored.summary()["probes"], restored.summary()["rules"]["counting"]) == (127, {"seen": 7})


def test_a_damaged_file_is_refused_or_still_reads_the_same(path):
    scorer = Scorer(fusion="sum")
    scorer.score(labelled(probes=5))
    scorer.save(path)
    whole, random = path.read_bytes(), np.random.default_rng(0)
    for place in [*random.integers(len(whole), size=15), *range(len(whole) - 200, len(whole), 7)]:
        for content in (whole[:place], whole[:place] + bytes([whole[place] ^ 0xFF]) + whole[place + 1 :]):
            path.write_bytes(content)
            with suppress(StorageError):
                assert Scorer.load(path).summary() == scorer.summary()


def test_a_later_version_is_refused(path):
    with ZipFile(path, "w") as archive:
        archive.writestr("scorer.json", json.dumps({"format": "streamfuse-scorer", "version": 2}))
    with pytest.raises(StorageError, match=r"version 2.*Upgrade"):
        Scorer.load(path)


def test_the_repr_says_how_the_stream_stands():
    scorer = Scorer(
        "logit+zscore", "sum", threshold=4.5, weights={"x": 2}, matchers={"y": {"quarantined": True}}
    )
    assert repr(scorer) == "<Scorer: sum of logit+zscore, threshold 4.5; no probes yet>"
    scorer.score(labelled())
    assert repr(scorer) == (
        "<Scorer: sum of logit+zscore, threshold 4.5; x (weight 2), y (quarantined); "
        "120 probes; 0 open alerts>"
    )
