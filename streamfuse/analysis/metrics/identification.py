"""Identification and retrieval: each probe is a search, judged by its ranked list."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamfuse.analysis.metrics.curve import Curve, just_above
from streamfuse.analysis.metrics.figures import Figures
from streamfuse.analysis.metrics.ranks import Ranked, at_rank
from streamfuse.analysis.metrics.resample import GRID, Resamples, interval, ratio, share_interval
from streamfuse.arrays import Bools, Floats, Ints

NAMES = (
    *("rank1", "recognition_rate", "error_reduction", "fnir", "fpir", "map", "map_all", "mrr"),
    *("cmc", "ranks", "fnir_at_fpir", "wscore_prediction", "reid_map", "reid_cmc"),
)

# The significance level that Algorithm 2 of the w-score paper is run with.
CONFIDENT = 0.99


class Searches(NamedTuple):
    """One entry per probe. A probe without an answer has missed its mate, and has raised no false alarm."""

    ranked: Ranked
    mates: Ints  # how many it has, listed or not
    person: Ints


def add_ranks(
    figures: Figures, searches: Searches, ideal_gains: Mapping[int, Floats], counted: Bools
) -> None:
    """Means over the `counted` probes; one without a mate scores 0. `ideal_gains` has the ranks wanted."""
    if not counted.any():
        return
    ranked, person, mates = searches.ranked, searches.person[counted], np.maximum(searches.mates, 1)
    figures.add_mean("rank1", ranked.hit_at(1)[counted], person)
    figures.add_mean("recognition_rate", ranked.hit_at(1), searches.person)
    figures.add_mean("map", (ranked.precisions / mates)[counted], person)
    figures.add_mean("mrr", ranked.reciprocal[counted], person)
    figures.values.update(cmc=ranked.hit[counted].mean(axis=0).tolist(), ranks=[])
    for rank, ideal in ideal_gains.items():
        row, found = Figures(figures.resamples), at_rank(ranked.found, rank)
        for name, values in [
            ("cmc", ranked.hit_at(rank)),
            ("precision", found / rank),
            ("recall", found / mates),
            ("ndcg", at_rank(ranked.gain, rank) / np.where(ideal > 0, ideal, 1)),
        ]:
            row.add_mean(name, values[counted], person)
        figures.values["ranks"].append({"rank": rank, **row.as_json()})


def add_images(figures: Figures, images: Searches) -> None:
    """The mAP and CMC of re-identification, from searches whose candidates are single images."""
    mated = images.mates > 0
    if mated.any():
        figures.add_mean(
            "reid_map", images.ranked.precisions[mated] / images.mates[mated], images.person[mated]
        )
        figures.values["reid_cmc"] = images.ranked.hit[mated].mean(axis=0).tolist()


def add_error_reduction(figures: Figures, searches: Searches, baseline: Ranked) -> None:
    """Equation 8 of the w-score paper. Undefined where the baseline makes no error."""
    mated = searches.mates > 0
    person = searches.person[mated]
    own, base = (1 - ranked.hit_at(1)[mated] for ranked in (searches.ranked, baseline))
    if base.any():
        estimates = 1 - ratio(figures.resamples.totals(person, own), figures.resamples.totals(person, base))
        figures.add("error_reduction", 1 - own.sum() / base.sum(), interval(estimates, person))


def add_open_set(
    figures: Figures, searches: Searches, thresholds: Floats | float, targets: Sequence[float]
) -> None:
    """A search succeeds if a mate ranks first and reaches the probe's threshold."""
    mated = searches.mates > 0
    accepted = searches.ranked.top >= thresholds
    figures.add_mean("fnir", 1 - (searches.ranked.hit_at(1) * accepted)[mated], searches.person[mated])
    figures.add_mean("fpir", accepted[~mated], searches.person[~mated])
    figures.values["fnir_at_fpir"] = [_fnir_at(figures.resamples, searches, target) for target in targets]


def wscore_prediction(resamples: Resamples, searches: Searches, wscore: Floats, rank: int) -> dict[str, Any]:
    """How well the top w-score tells the searches that found a mate by this rank from those that did not."""
    answered = ~np.isnan(wscore)
    wscore, person = wscore[answered], searches.person[answered]
    success = searches.ranked.hit_at(rank)[answered] == 1
    row = Figures(resamples, ["auc", "eer"])
    if success.any() and not success.all():
        curve = Curve.of(wscore[success], wscore[~success])
        row.values.update(auc=curve.auc, eer=curve.eer)
    row.add_mean("confident_when_right", wscore[success] >= CONFIDENT, person[success])
    row.add_mean("confident_when_wrong", wscore[~success] >= CONFIDENT, person[~success])
    return {"rank": rank, **row.as_json()}


def _fnir_at(resamples: Resamples, searches: Searches, target: float) -> dict[str, Any]:
    mated = searches.mates > 0
    row = Figures(resamples, ["threshold", "fpir", "fnir"])
    top = np.nan_to_num(searches.ranked.top, nan=-np.inf)
    # A threshold lies just above one of these: the best score of a probe without a mate.
    bars = np.append(np.sort(top[~mated])[::-1], -np.inf)
    allowed = int(np.round(target * (len(bars) - 1), 9))
    # With too few such probes to allow one false positive, the target cannot be told from any lower one.
    if allowed and mated.any():
        bar = bars[allowed]
        row.values["threshold"] = None if np.isinf(bar) else just_above(bar, top)
        row.values["fpir"] = float(np.mean(top[~mated] > bar))
        fnir = 1 - np.mean((searches.ranked.hit_at(1) * (top > bar))[mated])
        estimates = _resampled_fnir(resamples, searches, top, bars, target)
        row.add("fnir", fnir, share_interval(estimates, searches.person[mated]))
    return {"target": target, **row.as_json()}


def _resampled_fnir(
    resamples: Resamples, searches: Searches, top: Floats, bars: Floats, target: float
) -> Floats:
    """The threshold is an estimate too, so each resample chooses its own."""
    mated = searches.mates > 0
    grid = np.unique(bars[np.geomspace(1, len(bars), GRID).round().astype(np.int64) - 1])
    cleared = np.searchsorted(grid, top)

    def share_above(among: Bools, counted: Floats) -> Floats:
        person = searches.person[among]
        totals = resamples.binned_totals(cleared[among], len(grid) + 1, person, counted[among])
        return ratio(totals[:0:-1].cumsum(axis=0)[::-1], resamples.totals(person, np.ones(len(person))))

    fpir, found = share_above(~mated, np.ones(len(top))), share_above(mated, searches.ranked.hit_at(1))
    chosen = (fpir <= target).argmax(axis=0)
    return np.where(np.isnan(fpir[0]), np.nan, 1 - found[chosen, np.arange(len(chosen))])
