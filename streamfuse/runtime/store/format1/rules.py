"""Format 1's built-in rules, whose state was packed records. Open alerts stay open until their fault ends.

What the failure detector had learned does not carry over: it was of another kind.
"""

import math
from typing import Any

import numpy as np

from streamfuse.monitor.kernels import diagnosis, drift, shares
from streamfuse.plugin import State
from streamfuse.scoring.plan import Plan

# Places in the records, in words of eight bytes.
JUDGED, RIGHT, OVERLAP = 12, 13, 3
GATHERED, REFERENCE, SPREAD, SLACK, RECENT = 4, 8, 9, 10, 13


def fill_rules(observers: State, old: State, plan: Plan) -> None:
    for name, kept in old["rules"].items():
        if name == "matcher_failure":
            _fill_estimates(observers["statistics.estimates"], kept, old["probes"])
        elif name == "score_drift":
            _fill_tracks(observers["rules.score_drift"], kept)
        elif name == "system_error":
            observers["rules.system_error"]["labels"] = kept["labels"]
            if plan.threshold is not None:
                observers["rules.system_error"]["rejections"] = kept["rejections"]
        else:
            observers[f"rules.{name}"] = kept
    limits = {rule.name: -math.log(getattr(rule, "false_alarms", shares.FALSE_ALARMS)) for rule in plan.rules}
    for alert in old["open"]:
        rule = "matcher_failure" if alert["rule"] == "matcher_conflict" else alert["rule"]
        if rule in limits:
            own = observers[f"rules.{rule}"]
            for subject, test in _reopen(own, alert, plan.names):
                at = 0, subject, test
                own["firing"][at], own["level"][at], own["onset"][at] = True, limits[rule], alert["sequence"]


def _reopen(own: State, alert: dict[str, Any], names: tuple[str, ...]) -> list[tuple[int, int]]:
    """Marks an alert as open, and returns the subject and test of each sum that is to fire for it."""
    rule, figures = alert["rule"], alert["figures"]
    if rule == "system_error":
        own["labels_firing"] = figures["basis"] == "labels"
        return [] if own["labels_firing"] else [(0, 0)]
    if rule == "score_drift":
        return [(names.index(alert["matcher"]), drift.RISE if figures["direction"] == "rise" else drift.FALL)]
    if rule == "matcher_conflict":
        parties = [
            names.index(name) for name in figures["matchers"] if not own["verdict"][0, names.index(name)]
        ]
        own["conflict"][0], own["verdict"][0, parties] = True, diagnosis.CONFLICT
        return [(number, diagnosis.ALONE) for number in parties]
    if rule == "matcher_failure":
        number, test = names.index(alert["matcher"]), figures["test"]
        own["verdict"][0, number] = diagnosis.VERDICTS.index(figures["cause"])
        own["began"][0, number] = alert["sequence"]
        return [(number, diagnosis.TESTS.index(test if test in ("silent", "stuck") else "alone"))]
    return []


def _fill_estimates(own: State, kept: State, probes: int) -> None:
    size = own["judged"].shape[1]
    records = kept["matchers"].view("<f8").reshape(size, -1)
    overlap = kept["pairs"].view("<f8").reshape(size, size, -1)[:, :, OVERLAP]
    sums = (overlap + overlap.T).sum(axis=1)
    if size > 2:
        own["probes"][0], own["judged"][0], own["right"][0] = probes, records[:, JUDGED], records[:, RIGHT]
        own["own_overlap"][0] = probes * sums / (size - 1)
        own["others_overlap"][0] = probes * (sums.sum() - 2 * sums) / (size - 1) / (size - 2)


def _fill_tracks(own: State, kept: State) -> None:
    """A warm-up that had not ended starts again."""
    records = kept["tracks"].view("<f8").reshape(own["spread"].shape[1], -1)
    for number in np.flatnonzero(records[:, SPREAD]):
        record = records[number]
        own["gathered"][0, number] = record.view("<i8")[GATHERED]
        own["centres"][0, number, drift.SCORE] = record[REFERENCE]
        own["spread"][0, number], own["slack"][0, number] = record[SPREAD], record[SLACK]
        own["shift"][0, number] = (record[RECENT] - record[REFERENCE]) / record[SPREAD]
