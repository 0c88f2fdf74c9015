"""The learner's state: how evidence enters it, and how options come out of it.

Taking in a probe only records it. Everything is worked out at a step, where batches cannot show.
"""

from typing import Any

import numpy as np

from streamfuse.plugin import Array, Bools, Evidence, Floats, State
from streamfuse_builtin.adaptive import hubs, records
from streamfuse_builtin.adaptive.calibration import (
    LATEST_LABELS,
    LEAST_LABELS,
    Fused,
    calibrate,
    least_searches,
)
from streamfuse_builtin.adaptive.curve import CLEAR, HIGHEST, PLAIN, Tails, pieces
from streamfuse_builtin.adaptive.quality import Gains, learn_gains
from streamfuse_builtin.adaptive.records import Records, Searches
from streamfuse_builtin.adaptive.trust import trusted
from streamfuse_builtin.adaptive.weights import fit_slopes, guess_weights

USUAL = 256  # the latest probes, whose medians are a matcher's usual scale and origin
SUSPECT = 256  # the probes before a quarantine in which the matcher may have been broken already
LATEST = 2048  # the probes behind a guess at the weights

AXES: dict[str, Any] = {
    **hubs.AXES,
    **records.AXES,
    "tails": (None, "matcher"),
    "out": ("segment", "matcher"),
    "slopes": ("matcher",),
    "weights": ("matcher",),
}


def start(matchers: int, entries: int, rows: int) -> State:
    return {
        **hubs.start(matchers, entries),
        **records.start(matchers, rows + records.SPARSE),
        "tails": np.full((USUAL, matchers, 2), np.nan),  # scale and origin
        "out": np.zeros((1, matchers), bool),
        "slopes": np.zeros((matchers, len(PLAIN))),  # in log-odds, for the next fit to start from
        "weights": np.full(matchers, np.nan),
        "used": 0,
        "ignored": 0,
    }


def observe(evidence: Evidence, tails: Tails, heights: Floats, quality: Floats, kept: Records) -> None:
    """`tails` and `quality` are probes x matchers, and `heights` matchers x probes x contenders."""
    state, sequence, counted = kept.state, evidence.sequence, evidence.counted
    second = (evidence.top_scores[:, :, 1] - tails.origin) / tails.scale
    kept.add(
        {
            "sequence": sequence,
            "gallery": evidence.gallery,
            "weight": hubs.observe(evidence, np.ascontiguousarray(tails.own_scale), state),
            "ids": hubs.short(evidence.contender_ids),
            "truth": hubs.short(evidence.truth),
            "unenrolled": evidence.unenrolled,
            "new": np.zeros(len(sequence), bool),
            "usable": counted,
            "led": evidence.top_ids[:, :, 0] == evidence.winner[:, None],
            "quality": quality,
            "knot": tails.knot,
            "second": np.fmin(np.fmax(second, 0), HIGHEST),
            "heights": heights.transpose(1, 0, 2),
        }
    )
    sound = (evidence.answered & ~evidence.quarantined & (tails.own_scale > 0))[-USUAL:, :, None]
    usual = np.stack([tails.own_scale[-USUAL:], tails.origin[-USUAL:]], axis=2)
    state["tails"][sequence[-USUAL:] % USUAL] = np.where(sound, usual, np.nan)

    # Who is out can change between batches only, so each segment's first probe shows it.
    segments, firsts = np.unique(evidence.segment, return_index=True)
    for place, matcher in np.argwhere(evidence.quarantined[firsts] & ~state["out"][segments]):
        since = sequence[firsts[place]]
        kept.discard(matcher, since - SUSPECT, since)
    state["out"][segments] = evidence.quarantined[firsts]


def learn(matchers: tuple[str, ...], kept: Records, fpir: float | None) -> dict[str, Any]:
    state, latest, labelled = kept.state, kept.latest(), kept.labelled()
    sound = trusted(state["truth"][labelled], state["ids"][labelled, 0])
    labelled = labelled[sound]
    state["used"], state["ignored"] = len(labelled), len(sound) - len(labelled)
    # Only matchers that have counted take part, so that one in shadow cannot change an answer.
    live = state["usable"][np.concatenate([latest, labelled])].any(axis=0)
    names = [name for name, own in zip(matchers, live, strict=True) if own]
    slopes, calibrations = np.tile(PLAIN, (len(matchers), 1)), []
    if names:
        _credit_labels(state, labelled[state["new"][labelled]])
        slopes[live] = _slopes(state, latest[-LATEST:], labelled[-LATEST_LABELS:], live).round(4)
    if names and len(labelled) >= min(LEAST_LABELS, least_searches(fpir or 1e-9)):
        needed = max(2 * LATEST_LABELS, least_searches(fpir)) if fpir else LATEST_LABELS
        known, seen = (Searches.of(state, rows[-needed:], live) for rows in (labelled, latest))
        calibrations = list(calibrate(names, Fused(known, slopes[live]), Fused(seen, slopes[live]), fpir))
    state["new"][:] = False
    state["weights"] = np.where(live, slopes @ _typical(), np.nan)
    entries, discounts = hubs.learn(state, live)
    return {
        "curves": {
            name: {
                **_usual(state["tails"][:, number]),
                "slopes": slopes[number].tolist(),
                "gains": _gains(state, latest[-LATEST:], number),
            }
            for number, name in enumerate(matchers)
        },
        "hubs": entries,
        "discounts": {name: own for name, own in zip(matchers, discounts, strict=True) if name in names},
        "calibrations": calibrations,
    }


def report(matchers: tuple[str, ...], state: State) -> dict[str, Any]:
    shares = state["weights"] / (np.nansum(state["weights"]) or 1)
    return {
        "weights": {
            name: None if np.isnan(own) else float(own) for name, own in zip(matchers, shares, strict=True)
        },
        "labels_used": state["used"],
        "labels_ignored": state["ignored"],
        "entries": int(np.count_nonzero(state["entries"])),
    }


def _slopes(state: State, latest: Array, labelled: Array, live: Bools) -> Floats:
    guess: Floats = guess_weights(state, latest, live)[:, None] * PLAIN
    ids, truth = state["ids"][labelled], state["truth"][labelled, None]
    telling = labelled[((ids == truth) & (ids != 0)).any(axis=1)]
    if not len(telling):
        return guess
    slopes = state["slopes"][live] = fit_slopes(
        Searches.of(state, telling, live), guess, state["slopes"][live]
    )
    # Back on the scale of the guess, so that fused scores keep their size as labels come.
    return np.asarray(slopes * (guess @ _typical()).sum() / (slopes @ _typical()).sum())


def _gains(state: State, rows: Array, matcher: int) -> Gains:
    usable = state["usable"][rows]
    rows = rows[usable[:, matcher] & (usable.sum(axis=1) > 1)]
    return learn_gains(state["quality"][rows, matcher], state["led"][rows, matcher])


def _typical() -> Floats:
    """How much each piece rises over the heights where answers are decided."""
    ends = pieces(np.array([[[-2.0, 2 * CLEAR]]]), np.zeros((1, 1)), np.ones((1, 1), bool))[0, :, 0]
    return np.asarray(ends[1] - ends[0], float)


def _credit_labels(state: State, rows: Array) -> None:
    """Attraction spared each winner, as the likely mate. Where a label says otherwise, put that right."""
    ids = state["ids"][rows]
    mates = (ids == state["truth"][rows, None]) & (ids != 0)
    signs = (np.arange(ids.shape[1]) == 0) - mates.astype(int)
    probes, cells = np.nonzero(signs)
    rows = rows[probes]
    heights = np.clip(state["heights"][rows, :, cells].astype(float), 0, CLEAR)
    amounts = (
        np.where(state["usable"][rows], heights, 0) * (signs[probes, cells] * state["weight"][rows])[:, None]
    )
    hubs.credit(ids[probes, cells], amounts, state)


def _usual(tails: Floats) -> dict[str, float]:
    known = tails[~np.isnan(tails[:, 0])]
    return (
        dict(zip(("scale", "origin"), np.median(known, axis=0).tolist(), strict=True)) if len(known) else {}
    )
