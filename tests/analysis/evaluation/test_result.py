"""What `streamfuse.evaluate` and `streamfuse.fit` hand back."""

import matplotlib.figure
import numpy as np
import pytest
from scipy.special import ndtr

from streamfuse import InputError, Scorer, SettingsError, evaluate, fit, fuse
from tests.support.cli import cli
from tests.support.labelled import gaussian_scores, write_matrices

NAME = "_<b>$a^$"
RUNS = {NAME: gaussian_scores(0, 3, 150, 50), "finger": gaussian_scores(1, 3, 150, 50)}
TRUTH = [probe if probe < 50 else [] for probe in range(150)]


@pytest.fixture(scope="module")
def found():
    return evaluate(RUNS, TRUTH, normalizer="surprisal", fusion=["sum", "logistic"], weights={})


def axes():
    return matplotlib.figure.Figure().subplots()


def test_the_command_gives_the_same_figures(found, tmp_path):
    flags = ["--normalizer", "surprisal", "--fusion", "sum", "--fusion", "logistic", "--json"]
    assert cli("evaluate", write_matrices(tmp_path / "in.parquet", **RUNS), *flags).json() == found.figures


def test_a_frame_has_a_row_for_each_system(found):
    frame = found.to_pandas()
    assert list(frame.index) == [NAME, "finger", "surprisal / sum", "surprisal / logistic"]
    ranks = (RUNS["finger"][:50] >= RUNS["finger"].diagonal()[:, None]).sum(axis=1)
    assert list(frame.loc["finger", ["rank1", "cmc@5", "mrr"]]) == pytest.approx(
        [np.mean(ranks == 1), np.mean(ranks <= 5), np.mean(1 / ranks)]
    )


def test_it_shows_itself_as_text_and_in_a_notebook(found):
    rank1 = f"{found.figures['fused']['rank1']:.2%}"
    assert rank1 in repr(found)
    assert rank1 in found._repr_html_()
    assert "_&lt;b&gt;$a^$" in found._repr_html_()


def test_plots_go_on_the_given_axes_and_name_every_system(found):
    own = axes()
    assert found.plot_cmc(own) is own
    assert list(own.lines[0].get_ydata()) == found.figures["matchers"][NAME]["cmc"]
    for drawn in (own, found.plot_det(axes())):
        assert [text.get_text() for text in drawn.get_legend().get_texts()] == list(found.to_pandas().index)
        drawn.figure.draw_without_rendering()


def test_no_part_of_a_det_line_is_better_than_a_threshold_can_be():
    scores = np.maximum(gaussian_scores(0), 1.5)  # most scores tie at a floor
    x, y = evaluate({"m": scores}, range(80)).plot_det(axes()).lines[0].get_data()
    mates = np.eye(80, dtype=bool)
    at_floor = np.mean(scores[mates] == 1.5)
    for far in (0.1, 0.2, 0.5):
        assert ndtr(np.interp(-far, -ndtr(x), y)) == pytest.approx(at_floor)


def test_a_plot_that_the_scores_cannot_give_is_refused():
    with pytest.raises(InputError, match="shortlists"):
        evaluate({"m": [{"a": 2, "b": 1}, {"c": 2, "d": 1}]}, ["a", "d"]).plot_det(axes())


def test_a_threshold_as_printed_gives_its_error_rates_in_a_stream(found, tmp_path):
    found.save(tmp_path / "report.html")
    for at in found.figures["fused"]["fnir_at_fpir"]:
        assert f"<td>{at['threshold']}</td>" in (tmp_path / "report.html").read_text()
        assert len(str(at["threshold"])) < 10
        match = np.array(Scorer("surprisal", "sum", threshold=at["threshold"]).score(RUNS)["match"])
        assert match[50:].mean() == at["fpir"] == at["target"]


def test_a_fuser_trained_on_halves_gives_no_threshold_and_one_trained_on_other_scores_does(found):
    halves = found.figures["fusions"][1]
    assert (halves["eer_threshold"], halves["fnir_at_fpir"][1]["threshold"]) == (None, None)
    other = {name: gaussian_scores(seed, 3, 150, 50) for seed, name in enumerate(RUNS, 2)}
    at = evaluate(RUNS, TRUTH, fusion="logistic", dev=(other, TRUTH)).figures["fused"]["fnir_at_fpir"][1]
    scorer = Scorer(model=fit(other, TRUTH, fusion="logistic"), threshold=at["threshold"])
    assert np.array(scorer.score(RUNS)["match"])[50:].mean() == at["fpir"]


def test_a_model_works_as_it_is_and_from_its_file(tmp_path):
    model = fit(RUNS, TRUTH, fusion="logistic", fpir=0.1)
    model.save(tmp_path / "model.json")
    fused = fuse(RUNS, model=model, top=1)
    assert fused == fuse(RUNS, model=tmp_path / "model.json", top=1)
    assert np.mean(np.array(fused["score"])[50:] >= model.threshold) == pytest.approx(0.1, abs=0.011)
    assert repr(model).startswith("Model(fusion='logistic', matchers=[")
    with pytest.raises(SettingsError, match="this very input"):
        evaluate(RUNS, TRUTH, model=model)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"ties": "tree"}, "Did you mean 'trec'"),
        ({"task": "verify"}, "no task"),
        ({"ranks": [0]}, "whole number"),
        ({"normaliser": "zscore"}, "Did you mean 'normalizer'"),
        ({"costs": {"priour": 0.1}}, "Did you mean 'prior'"),
        ({"weights": [1, 2]}, "by name"),
        ({"distance": True}, "names of matchers"),
        ({"distance": "fingre"}, "Did you mean 'finger'"),
    ],
)
def test_a_wrong_argument_is_named(arguments, message):
    with pytest.raises(SettingsError, match=message):
        evaluate(RUNS, TRUTH, **arguments)
