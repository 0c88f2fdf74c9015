"""With ties="trec", the figures are those of trec_eval, through its Python binding."""

import gzip

import numpy as np
import pytest
import pytrec_eval

from streamfuse import evaluate, fuse
from tests.support.cli import cli

RANKS = (3, 10, 100)
AT_RANK = {"precision": "P", "recall": "recall", "ndcg": "ndcg_cut", "cmc": "success"}
NAMES = {"map": "map", "mrr": "recip_rank"} | {
    f"{ours}@{rank}": f"{theirs}_{rank}" for ours, theirs in AT_RANK.items() for rank in RANKS
}


def trec_eval(run, qrels):
    measures = {"map", "recip_rank", *(f"{name}.3,10,100" for name in AT_RANK.values())}
    queries = pytrec_eval.RelevanceEvaluator(qrels, measures).evaluate(run).values()
    return {ours: np.mean([own[theirs] for own in queries]) for ours, theirs in NAMES.items()}


def ours(runs, qrels, **settings):
    table = evaluate(runs, qrels, ties="trec", ranks=RANKS, **settings).to_arrow()
    return [{name: row[name] for name in NAMES} for row in table.to_pylist()]


def collection(seed):
    """Ties, ties in single precision alone, grades, unjudged queries, and queries with nothing relevant."""
    rng = np.random.default_rng(seed)

    def some(count):
        return [f"d{number}" for number in rng.permutation(40)[: rng.integers(1, count)]]

    qrels = {f"q{n}": {doc: int(rng.integers(0, 4)) * (n % 5 > 0) for doc in some(15)} for n in range(2, 20)}
    runs = {
        name: {
            f"q{n}": {doc: rng.integers(1, 9) + 1e-10 * rng.random() for doc in some(30)} for n in range(17)
        }
        for name in ("sparse", "dense")
    }
    return runs, qrels


def as_run(table):
    run = {}
    for row in table.to_pylist():
        run.setdefault(row["probe_id"], {})[row["candidate_id"]] = -float(row["rank"])
    return run


@pytest.mark.parametrize("seed", range(4))
def test_each_run_and_the_fused_run_get_the_figures_of_trec_eval(seed):
    runs, qrels = collection(seed)
    fused = as_run(fuse(runs, normalizer="zscore", fusion="sum"))
    for found, run in zip(
        ours(runs, qrels, normalizer="zscore", fusion="sum"), [*runs.values(), fused], strict=True
    ):
        assert found == pytest.approx(trec_eval(run, qrels), abs=1e-12)


def test_real_runs_get_the_figures_of_trec_eval_and_the_default_fusion_ranks_to_any_depth(data):
    paths = sorted((data / "trec").glob("input.*"))
    (judgements,) = (data / "trec").glob("*qrels*")
    with (gzip.open if judgements.suffix == ".gz" else open)(judgements, "rt") as file:
        qrels = pytrec_eval.parse_qrel(file)
    flags = ["--truth", judgements, "--ties", "trec", "--rank", 10, "--json"]
    found = cli("evaluate", *paths, *flags).json()
    for path, row in zip(paths, found["matchers"].values(), strict=True):
        with gzip.open(path, "rt") as file:
            expected = trec_eval(pytrec_eval.parse_run(file), qrels)
        assert [row["map"], row["mrr"], row["ranks"][1]["ndcg"]] == pytest.approx(
            [expected["map"], expected["mrr"], expected["ndcg@10"]], abs=1e-12
        )
    assert found["fused"]["map"] >= 0.27


@pytest.mark.parametrize(("answered", "missing"), [("q", "007"), ("q 7", "007")])
def test_judged_queries_that_no_run_answers_are_counted(tmp_path, answered, missing):
    (tmp_path / "qrels").write_text("q 0 a 1\nr 0 a 1\n007 0 a 1\n")
    (tmp_path / "run").write_text(
        "".join(f"{own} Q0 a 1 2 m\n{own} Q0 b 2 1 m\n" for own in answered.split())
    )
    flags = ["evaluate", tmp_path / "run", "--truth", tmp_path / "qrels", "--ids", "different"]
    found = cli(*flags, "--json").json()
    assert (found["unanswered"], found["fused"]["map"], found["fused"]["map_all"]) == (2, 1, 1 / 3)
    shown = cli(*flags).out
    assert "33.33%" in shown
    assert f"2 labelled probes are not in the input, such as '{missing}'" in shown


def test_a_query_with_no_relevant_document_scores_zero_only_under_trec_rules():
    runs, qrels = (
        {"m": {query: {"a": 2, "b": 1} for query in "qr"}},
        {"q": {"a": 1}, "r": {"a": 0}, "s": {"a": 0}},
    )
    found = [evaluate(runs, qrels, ties=ties).figures["fused"] for ties in ("trec", "worst")]
    assert [(row["map"], row["map_all"]) for row in found] == [(1 / 2, 1 / 3), (1, 1)]
