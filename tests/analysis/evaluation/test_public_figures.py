"""Figures that others have published, or that an independent implementation gave, on public score sets."""

import pytest

from tests.support.cli import cli
from tests.support.labelled import BSSR1_FLAGS


def evaluate(*arguments):
    return cli("evaluate", *arguments, "--json").json()


def test_bssr1_matchers_alone(data):
    found = evaluate(*sorted((data / "bssr1").glob("*.csv")), *BSSR1_FLAGS, "--ties", "split")
    rows = found["matchers"].values()
    assert [517 * (1 - row["rank1"]) for row in rows] == pytest.approx([56, 81, 70, 38], abs=0.5)
    assert [round(100 * row["eer"], 2) for row in rows] == [4.26, 5.80, 8.51, 5.04]
    assert [row["failure_rate"] for row in rows] == [1 / 517, 0, 0, 0]
    assert found["fused"]["rank1"] >= 516 / 517


def test_xm2vts_measured(data):
    methods = ["--normalizer", "raw", "--normalizer", "znorm", "--fusion", "mean", "--train-on-test"]
    found = evaluate(*(data / "xm2vts").glob("*.scores"), *methods)
    assert (found["task"], found["genuine"], found["impostor"]) == ("verification", 400, 40_000)
    rows = [*found["matchers"].values(), *found["fusions"]]
    assert [100 * row["eer"] for row in rows] == pytest.approx([0.750, 5.538, 1.236, 0.454], abs=0.00051)
    assert [row["rank1"] for row in rows] == [None] * 4


def test_xm2vts_predicted(data):
    files = sorted((data / "xm2vts").glob("*.scores"))
    raw, normalized = (
        cli("predict", *files, *flags, "--json").json() for flags in ([], ["--normalizer", "znorm"])
    )
    rows = [*raw["matchers"].values(), raw["rules"]["mean"], normalized["rules"]["mean"]]
    assert [round(row["f_ratio"], 3) for row in rows] == [2.255, 1.564, 2.102, 2.577]
    assert [round(100 * row["eer"], 3) for row in rows] == [1.206, 5.895, 1.778, 0.498]
    assert [100 * row["measured_eer"] for row in rows] == pytest.approx(
        [0.750, 5.538, 1.236, 0.454], abs=0.00051
    )


def alone(path, *flags):
    (row,) = evaluate(path, *flags)["matchers"].values()
    return row


@pytest.mark.parametrize("name", ["scores-cmc-4col.txt", "scores-cmc-5col.txt"])
def test_bob_cmc(data, name):
    assert alone(data / "bob" / name)["cmc"][:5] == pytest.approx([0.76, 0.89, 0.96, 0.98, 1.0])


@pytest.mark.parametrize(("ending", "rate"), [("open-set", 7 / 9), ("open-set-one-error", 6 / 9)])
def test_bob_open_set(data, ending, rate):
    assert alone(data / "bob" / f"scores-cmc-4col-{ending}.txt")["recognition_rate"] == pytest.approx(rate)


def test_bob_verification(data):
    row = alone(data / "bob" / "dev-4col.txt")
    assert (round(100 * row["eer"], 2), row["rank1"]) == (6.70, None)


def test_bob_distances_are_refused_until_declared(data):
    path = data / "bob" / "scores-nonorm-dev"
    assert "--distance" in cli("evaluate", path).err
    assert alone(path, "--distance", path.name)["eer"] == pytest.approx(
        1 - alone(path, "--similarity", path.name)["eer"], abs=0.01
    )


def test_trec_runs(data):
    runs = [*(data / "trec").glob("input.*"), "--truth", data / "trec" / "qrels.txt.gz", "--rank", 25]
    published, worst = (evaluate(*runs, *flags) for flags in (["--ties", "trec"], []))
    rows = published["matchers"]
    expected = {"aplrob03a": 0.2998, "UIUC03Rd1": 0.2424, "MU03rob01": 0.1929, "NLPR03vb10": 0.1055}
    assert {name: round(row["map"], 4) for name, row in rows.items()} == expected
    at_25 = [rows[name]["ranks"][-1]["precision"] for name in ("aplrob03a", "UIUC03Rd1")]
    assert at_25 == pytest.approx([0.3392, 0.2872])
    assert (published["ties"], worst["ties"]) == ("trec", "worst")
    assert worst["matchers"]["MU03rob01"]["map"] < rows["MU03rob01"]["map"] - 0.001
    assert published["fused"]["eer"] is None
