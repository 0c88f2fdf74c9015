import numpy as np
import pytest

from streamfuse import Scorer, SettingsError, make_batch, normalize

SCORES = np.random.default_rng(0).normal(size=(2, 1, 30))
BATCH = make_batch(["p"], {"face": SCORES[0], "iris": SCORES[1]})

CONFIG = """
normalizer = { name = "wscore", tail = 7 }
top = 30

[matchers.iris]
normalizer = "zscore"
direction = "distance"
weight = 2
"""


def config(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "settings.toml"
    path.write_bytes(text.encode(encoding))
    return path


@pytest.mark.parametrize(("newline", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig")])
def test_each_matcher_gets_its_own_normalizer_direction_and_weight(tmp_path, newline, encoding):
    results = Scorer(config=config(tmp_path, CONFIG.replace("\n", newline), encoding)).score(BATCH)
    expected = (
        normalize(SCORES[0, 0], "wscore", tail=7) - 2 * (SCORES[1, 0] - SCORES[1].mean()) / SCORES[1].std()
    )
    assert results["scores"][0].as_py() == pytest.approx(np.sort(expected)[::-1])


def test_arguments_override_the_file(tmp_path):
    scorer = Scorer(top=2, matchers={"iris": {"weight": 1}}, config=config(tmp_path, CONFIG))
    assert len(scorer.score(BATCH)["candidates"][0]) == 2
    assert scorer.summary()["matchers"]["iris"]["direction"] == "distance"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("normaliser = 'wscore'", "no option 'normaliser'. Did you mean 'normalizer'"),
        ("normalizer = 'wscor'", "Did you mean 'wscore'"),
        ("normalizer = 'wscore:tial=7'", "Did you mean 'tail'"),
        ("normalizer = 'wscore:tail'", "Write NAME:key=value"),
        ("normalizer = 5", "expected a name"),
        ("top = 0", "top = 0"),
        ("missing = false", "expected a finite number"),
        ("threshold = false", "expected a number"),
        ("top = true", "expected a number"),
        ("top = ", "not TOML"),
        ("[matchers.iris]\ndirection = 'down'", "'similarity' or 'distance'"),
        ("[matchers.iris]\nweight = nan", "matchers.iris.weight"),
        ("[matchers.iris]\nnormalizer = 'zcore'", "Did you mean 'zscore'"),
        ("[rules.system_eror]\nenabled = false", "Did you mean 'system_error'"),
        ("[rules.system_error]\nwindow = -1", "window = -1"),
    ],
)
def test_a_wrong_config_is_refused_before_any_batch(tmp_path, text, message):
    with pytest.raises(SettingsError, match=message):
        Scorer(config=config(tmp_path, text))


def test_settings_for_a_matcher_that_is_not_there_are_refused():
    with pytest.raises(SettingsError, match=r"'Iris' that the input lacks\. Did you mean 'iris'"):
        Scorer(matchers={"Iris": {"direction": "distance"}}).score(BATCH)


def test_a_rule_can_be_switched_off():
    scorer = Scorer(rules={"system_error": {"enabled": False}})
    scorer.score(BATCH)
    assert "system_error" not in scorer.summary()["rules"]


def test_a_threshold_cannot_be_raised_where_there_is_none():
    with pytest.raises(SettingsError, match="Set a threshold too"):
        Scorer(matchers={"iris": {"threshold_without": 3}}).score(BATCH)
