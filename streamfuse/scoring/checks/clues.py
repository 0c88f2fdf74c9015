"""Takes from each probe what the checks of the whole stream need. A clue that cannot apply is left out."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from streamfuse.arrays import Bools, Floats, Keys
from streamfuse.errors import InputError
from streamfuse.scoring.checks import codes
from streamfuse.scoring.checks.spelling import Mates
from streamfuse.scoring.checks.top import Top
from streamfuse.scoring.checks.twins import lookalikes, twins_of
from streamfuse.scoring.columns import Columns
from streamfuse.scoring.kernels.ids import id_keys
from streamfuse.scoring.kernels.scan import Scan
from streamfuse.scoring.plan import Plan

# It outweighs any run of lists that rose.
NOT_RISING = np.int8(-100)

# Arrays of NumPy or Arrow, each with one entry per probe.
Clues = Mapping[str, Any]


def find_clues(
    plan: Plan,
    columns: Columns,
    scans: Sequence[Sequence[Scan]],
    probes: Mapping[str, pa.Array],
    mates: Mates | None = None,
) -> Clues:
    """`scans` has each block's. `mates` replaces the truth column, where a probe can have several."""
    top = Top(plan, columns, scans, probes, mates)
    _check_ceilings(top)
    _check_placeholders(top)
    clues = {**_distances(top), **_rising(top), **_mates_last(top), **_own_ids(top)}
    if plan.ids != "different" and columns.listed:
        leaders = pa.FixedSizeListArray.from_arrays(columns.pool.take(top.leaders), len(plan.matchers))
        # One array, since the monitor keeps and shifts the three together.
        forms = np.array([top.summary[1], top.count.view(np.uint64), top.keys[:, :, 0]])
        clues |= {"keys": top.keys, "forms": forms.transpose(1, 2, 0), "leaders": leaders}
    if plan.ids is None and len(suspects := lookalikes(top)):
        clues["twins"] = np.full(top.size, None)
        for probe in suspects:
            clues["twins"][probe] = twins_of(top, probe)
    return clues


def _check_ceilings(top: Top) -> None:
    """9999 may be a perfect score, but hardly beside fractions between -1 and 1."""
    large = top.best >= codes.SMALLEST_LARGE
    for number in top.active if large.any() else ():
        matcher = top.plan.matchers[number]
        if matcher.distance or matcher.missing is not None:
            continue
        rows = np.flatnonzero(large[:, number] & codes.is_code(top.best[:, number]))
        rest = _below_best(top.scores(number, rows))
        for row in rows[(np.abs(rest) <= 1).all(axis=1) & _has_fraction(rest)]:
            probe, value = top.probes["probe_id"][int(row)].as_py(), top.best[row, number]
            raise InputError(
                f"For probe {probe!r:.80}, {matcher.name!r} gives {value:.15g} beside scores of at most 1. "
                + codes.how_to_settle(value)
            )


def _check_placeholders(top: Top) -> None:
    """Such a label means "unknown" or "not enrolled". As a mate's id it would count as a miss."""
    rows, labels = top.labels
    if top.plan.ids == "different" or not len(rows):
        return
    # Only a gallery shows who is enrolled, but a shortlist never holds -1.
    suspects = np.isin(top.label_keys, _placeholders()[: 1 if top.columns.listed else None])
    if suspects.any() and (unknown := np.flatnonzero(suspects & (top.columns.pool.find(labels) < 0))).size:
        probe, label = top.probes["probe_id"][int(rows[unknown[0]])].as_py(), labels[int(unknown[0])].as_py()
        raise InputError(
            f"The truth of probe {probe!r:.80} is {label!r}, which is no candidate. Leave it empty, and set "
            'enrolled to false if the probe has no mate. If it is an id, set ids = "different".'
        )


@cache
def _placeholders() -> Keys:
    words = ("none", "null", "nan", "na", "n/a", "false", "unknown")
    return id_keys(pa.array(["-1", *(case(own) for own in words for case in (str, str.title, str.upper))]))


def _distances(top: Top) -> Clues:
    """Negative distances: those that are plainly real, lone whole numbers, and those taken for codes."""
    guessed = [own.distance and own.missing is None and not own.shadow for own in top.plan.matchers]
    if not any(guessed):
        return {}
    signed, dropped = (top.best > codes.ROUNDING) & guessed, top.columns.dropped.T
    if not signed.any() and np.isnan(dropped).all():
        return {}
    whole, lone = signed & (top.best == np.rint(top.best)) & (top.count >= 3), np.full(signed.shape, np.nan)
    for number in np.flatnonzero(whole.any(axis=0)).tolist():
        rows = np.flatnonzero(whole[:, number])
        rest = _below_best(top.scores(number, rows))
        rows = rows[(rest <= codes.ROUNDING).all(axis=1) & _has_fraction(rest)]
        signed[rows, number], lone[rows, number] = False, -top.best[rows, number]
    probe_ids = pa.concat_arrays([top.probes["probe_id"]])  # a copy, which keeps no scores in memory
    return {"signed": signed, "lone": lone, "dropped": dropped, "probe_ids": probe_ids}


def _rising(top: Top) -> Clues:
    """For lists without a direction that run from their lowest score to their highest: 1 or -1.

    The best scores of a list lie furthest apart, so 1 says that it rises as distances do, steeply at first.
    """
    listed = {
        number: entries.lists
        for number, entries in top.columns.listed.items()
        if number in top.active and not top.plan.matchers[number].declared and len(entries.lists.scores)
    }
    if not listed:
        return {}
    first = np.full(top.count.shape, np.nan)
    for number, lists in listed.items():
        first[:, number] = lists.scores.take(lists.offsets[:-1], mode="clip")
    telling = (top.count >= 3) & (top.worst < top.best) & ~np.isnan(first)
    rising, low_first = telling * NOT_RISING, telling & (first == top.worst)
    for number, lists in listed.items() if low_first.any() else ():
        rows = np.flatnonzero(low_first[:, number])
        rows = rows[lists.scores[lists.offsets[rows] + top.count[rows, number] - 1] == top.best[rows, number]]
        best = top.scores(number, rows)
        steep = lists.scores[lists.offsets[rows] + 1] - first[rows, number] >= best[:, 0] - best[:, 1]
        rising[rows, number] = 2 * steep - 1
    return {"rising": rising}


def _mates_last(top: Top) -> Clues:
    """For labelled probes and matchers without a direction: 1 where a mate has the lowest score, else -1."""
    (rows, _), assumed = top.labels, [not (own.declared or own.shadow) for own in top.plan.matchers]
    if not (len(rows) and any(assumed)):
        return {}
    mates_last = np.zeros(top.count.shape, np.int8)
    mates_last[rows] = -1
    label, number = np.nonzero(top.columns.pool.keys[top.last[rows]] == top.label_keys[:, None])
    mates_last[rows[label], number] = 1
    return {"mates_last": mates_last * ((top.count >= 4) & (top.worst < top.best) & assumed)}


def _own_ids(top: Top) -> Clues:
    """1 where a matcher leads with the id of a probe whose mate is someone else, and -1 where none does."""
    rows, _ = top.labels
    if not len(rows) or top.plan.exclude_self:
        return {}
    own = id_keys(top.probes["probe_id"])
    found = (top.columns.pool.keys[top.leaders.T] == own).any(axis=0)
    if found.any():
        found[rows[top.label_keys == own[rows]]] = False
    itself = np.zeros(top.size, np.int8)
    itself[rows] = 2 * found[rows] - 1
    return {"itself": itself}


def _below_best(scores: Floats) -> Floats:
    return np.where(scores < scores[:, :1], scores, 0)


def _has_fraction(rows: Floats) -> Bools:
    return np.asarray((rows != np.rint(rows)).any(axis=1))
