"""Every method's rank-1 errors on BSSR1, and how a learned threshold holds on people it has not seen."""

import numpy as np

from streamfuse import make_batch
from streamfuse.analysis.training.labelled import TrainingSet
from streamfuse.analysis.training.threshold import fit_threshold
from tests.conftest import DATA
from tests.support.bssr1 import MATCHERS, read_bssr1
from tests.support.methods import plan_for, results

SHORT = dict(zip(("C", "G", "LI", "RI"), MATCHERS, strict=True))
PAIRS = ("C+LI", "C+RI", "G+LI", "G+RI", "C+G", "LI+RI")

NORMALIZERS = [
    *("surprisal", "wscore", "wscore:shift=libmr", "gev", "zscore", "tscore", "minmax", "median", "decimal"),
    *("biweight", "rank", "raw", "minmax+logit", "minmax+atanh"),
    *("znorm", "znorm:per_entry=true", "znorm:per_entry=true+surprisal", "fnorm", "tanh", "dsigmoid"),
    *(
        "margin",
        "llr",
        "zscore:fitted=true",
        "minmax:fitted=true",
        "median:fitted=true",
        "decimal:fitted=true",
    ),
]
FIXED = ("sum", "sum:delta=2", "mean", "min", "max", "median", "mnz", "rrf", "borda", "vote", "and", "or")
TRAINED = ("best", "fratio", "logistic", "quadratic", "quadratic:linear=false", "gmm", "bks")
FUSERS = [
    *(("surprisal", fusion) for fusion in FIXED),
    *((normalizer, fusion) for normalizer in ("wscore", "gev") for fusion in ("product", "lr")),
    *(("surprisal", fusion) for fusion in TRAINED),
    *(("raw", fusion) for fusion in TRAINED if fusion != "quadratic:linear=false"),
]


def folds(bssr1, matchers, mates=True):
    """Alternate people's probes, each against the whole gallery."""
    for start in (0, 1):
        scores = {name: bssr1.scores[name].copy() for name in matchers}
        for own in scores.values() if not mates else ():
            np.fill_diagonal(own, np.nan)
        people = bssr1.ids[start::2]
        yield make_batch(
            people, {n: own[start::2] for n, own in scores.items()}, gallery=bssr1.ids, truth=people
        )


def held_out_errors(bssr1, matchers, **settings):
    """Each half is scored with what was learned on the other. What the id decides is split evenly."""
    first, second = folds(bssr1, matchers)
    errors = 0.0
    for training, test in ((first, second), (second, first)):
        for part in TrainingSet([test].__iter__).read(plan_for(training, **settings)):
            leaders = part.trials.standing == np.nanmax(part.trials.standing, axis=1, keepdims=True)
            errors += (1 - (leaders & part.is_mate).sum(axis=1) / leaders.sum(axis=1)).sum()
    return errors


def held_out_rates(bssr1, fpir, **settings):
    """FPIR and FNIR with every matcher, then without each."""
    mated, unmated = list(folds(bssr1, MATCHERS)), list(folds(bssr1, MATCHERS, mates=False))
    counts = np.zeros((1 + len(MATCHERS), 2))
    for own, other in ((0, 1), (1, 0)):
        plan, _ = fit_threshold(
            plan_for(mated[other], **settings), TrainingSet([mated[other]].__iter__), fpir
        )
        for view, out in enumerate([(), *zip(MATCHERS)]):
            counts[view, 0] += sum(row["match"] for row in results(plan, unmated[own], out))
            counts[view, 1] += sum(
                not row["match"] or row["candidates"][0] != row["truth"]
                for row in results(plan, mated[own], out)
            )
    return counts / len(bssr1.ids)


def line(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def heading(*names, text):
    print()
    line(*names)
    line(*["---"] * text, *["--:"] * (len(names) - text))


def error_cells(bssr1, **settings):
    pairs = [held_out_errors(bssr1, [SHORT[name] for name in pair.split("+")], **settings) for pair in PAIRS]
    return [f"{round(n, 1):g}" for n in (*pairs, sum(pairs), held_out_errors(bssr1, MATCHERS, **settings))]


def main():
    bssr1 = read_bssr1(DATA / "bssr1")
    heading("Normalizer", *PAIRS, "Six pairs", "All four", text=1)
    for normalizer in NORMALIZERS:
        line(f"`{normalizer}`", *error_cells(bssr1, normalizer=normalizer))
    heading("Fuser", "Normalizer", *PAIRS, "Six pairs", "All four", text=2)
    for normalizer, fusion in FUSERS:
        line(f"`{fusion}`", f"`{normalizer}`", *error_cells(bssr1, normalizer=normalizer, fusion=fusion))
    heading("Fuser", "Normalizer", "All four", *(f"Without {name}" for name in SHORT), text=2)
    for normalizer, fusion in (
        ("surprisal", "sum"),
        ("surprisal", "mean"),
        ("surprisal", "logistic"),
        ("raw", "logistic"),
    ):
        rates = held_out_rates(bssr1, 0.01, normalizer=normalizer, fusion=fusion)
        line(f"`{fusion}`", f"`{normalizer}`", *(f"{fpir:.1%} / {fnir:.1%}" for fpir, fnir in rates))


if __name__ == "__main__":
    main()
