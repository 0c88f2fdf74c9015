"""Agreement with ranx on runs of the TREC 2003 Robust track, and each difference that the docs list."""

import gzip
import json
import os
import subprocess
import sys

import pytest

from streamfuse import fuse

RUNS = ("aplrob03a", "UIUC03Rd1", "MU03rob01", "NLPR03vb10")
QUERIES = 8

# Ours, and the arguments of ranx.fuse.
METHODS = {
    "minmax sum": ("min-max", "sum"),
    "zscore sum": ("zmuv", "sum"),
    "rank sum": ("rank", "sum"),
    "minmax mnz": ("min-max", "mnz"),
    "raw rrf": (None, "rrf"),
    "raw borda": (None, "bordafuse"),
}

SCRIPT = """
import json, sys
from ranx import Run, fuse
sets, methods = json.load(sys.stdin)
json.dump({
    name: {key: fuse([Run(run) for run in runs], *pair).to_dict() for key, pair in methods.items()}
    for name, runs in sets.items()
}, sys.stdout)
"""


@pytest.fixture(scope="module")
def sets(data):
    runs = []
    for name in RUNS:
        run = {}
        with gzip.open(data / "trec" / f"input.{name}.gz", "rt") as file:
            for query, _, document, _, score, _ in map(str.split, file):
                run.setdefault(query, {})[document] = float(score)
        runs.append({query: run[query] for query in sorted(run)[:QUERIES]})
    # One document per score, since the two treat ties differently. The best 150 keep ranx quick.
    untied = [
        {
            query: {
                name: score
                for score, name in sorted(dict(zip(own.values(), own, strict=True)).items())[-150:]
            }
            for query, own in run.items()
        }
        for run in runs
    ]
    whole = [{query: run[query] for query in sorted(run)[:1]} for run in runs]
    return {"untied": untied, "whole": whole, "flat": [{"q": {"a": 9.0, "b": 9.0}}, {"q": {"a": 3.0}}]}


@pytest.fixture(scope="module")
def ranx(sets, tmp_path_factory):
    home = str(tmp_path_factory.mktemp("ranx"))
    environment = {**os.environ, "NUMBA_DISABLE_JIT": "1", "HOME": home, "IR_DATASETS_HOME": home}
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT],
        input=json.dumps([sets, METHODS]),
        env=environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def ours(method, runs):
    normalizer, fusion = method.split()
    table = fuse({f"run{n}": run for n, run in enumerate(runs)}, normalizer=normalizer, fusion=fusion)
    fused = {}
    for row in table.to_pylist():
        fused.setdefault(row["probe_id"], {})[row["candidate_id"]] = row["score"]
    return fused


@pytest.mark.parametrize(
    ("name", "method"),
    [
        *(("untied", method) for method in METHODS if method != "zscore sum"),
        ("whole", "minmax sum"),
        ("whole", "minmax mnz"),
    ],
)
def test_every_fused_score_agrees(sets, ranx, name, method):
    for query, scores in ours(method, sets[name]).items():
        assert scores == pytest.approx(ranx[name][method][query], rel=1e-9, abs=1e-12)


@pytest.mark.parametrize("name", ["untied", "whole"])
def test_zscores_agree_but_an_unlisted_document_gets_the_lowest_instead_of_the_mean(sets, ranx, name):
    lowest = [
        {query: min(own.values()) for query, own in ours("zscore sum", [run]).items()} for run in sets[name]
    ]
    for query, scores in ours("zscore sum", sets[name]).items():
        expected = {
            document: score
            + sum(
                own[query] for own, run in zip(lowest, sets[name], strict=True) if document not in run[query]
            )
            for document, score in ranx[name]["zscore sum"][query].items()
        }
        assert scores == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("method", ["raw rrf", "raw borda", "rank sum"])
def test_only_ranx_ranks_equal_scores_apart(sets, ranx, method):
    tied = sets["flat"][:1]
    assert len(set(ours(method, tied)["q"].values())) == 1
    assert ours(method, sets["flat"])["q"]["b"] > ranx["flat"][method]["q"]["b"]


def test_a_flat_list_gets_a_half_where_ranx_gives_nothing(sets, ranx):
    assert ours("minmax sum", sets["flat"]) == {"q": {"a": 1.0, "b": 0.5}}
    assert ranx["flat"]["minmax sum"] == {"q": {"a": 0.0, "b": 0.0}}
