"""The failure detector: a broken matcher ranks the others' favourite no better than chance would.

For each probe, `consensus` finds that favourite, `traffic` and `expectation` say where a healthy matcher
would rank it, a CUSUM adds up the surprise, and `diagnosis` turns its level into a verdict.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from streamfuse.arrays import Floats, Keys
from streamfuse.monitor.kernels.consensus import (
    SHORTEST_MEASURED,
    SURE,
    Probes,
    Scratch,
    find_consensus,
    rank_of,
)
from streamfuse.monitor.kernels.counters import Counters, count_runs
from streamfuse.monitor.kernels.cusum import Cusum, advance, is_firing
from streamfuse.monitor.kernels.diagnosis import (
    ALONE,
    CONTRADICTED,
    OUTVOTED,
    RANKS_LAST,
    TELLING,
    Findings,
    is_named,
    judge,
    note_symptoms,
)
from streamfuse.monitor.kernels.expectation import (
    LABEL_CELL,
    LATE_LABEL_CELL,
    MISSED,
    Expectation,
    Trial,
    band_of,
    cell_of,
    count_band,
    surprise,
    total_of,
)
from streamfuse.monitor.kernels.repeats import is_repeat
from streamfuse.monitor.kernels.traffic import LONG_SPAN, SPAN, Traffic, follow_traffic, trust_in_agreement
from streamfuse.plugin import Status
from streamfuse.plugin.evidence import EVIDENCE_DEPTH
from streamfuse.scoring.kernels.compiled import inner, kernel

# How many distinct favourites are remembered, so that a few people count once however often they probe.
RECENT = 8
# No probe clears a matcher of more than this, and each clears it of a little, so rare slips never add up.
MOST_CREDIT, LEAK = 3.0, 0.01
# The share of clear probes on which a matcher with a partly shuffled gallery is sure of someone else.
OFTEN_CONTRADICTED = 0.4
# How often a matcher ranks the favourite last: at least if it is reversed, and at most by chance.
LAST_IF_REVERSED, LAST_BY_CHANCE = 0.25, 0.05


class History(NamedTuple):
    """Segments x matchers."""

    recent: Keys  # x (favourites, late labels) x RECENT
    runner_up_sure: Floats  # how often a non-mate looks sure
    labels_found: Floats  # the recent share of labels that some matcher leads with
    ranked_last: Keys  # the latest favourite that it put in last place


def start_history(matchers: int) -> dict[str, Any]:
    return {
        "recent": np.zeros((1, matchers, 2, RECENT), np.uint64),
        "runner_up_sure": np.full((1, matchers), 0.1),
        "labels_found": np.full((1, matchers), 0.5),
        "ranked_last": np.zeros((1, matchers), np.uint64),
    }


class Detector(NamedTuple):
    cusum: Cusum
    counters: Counters
    traffic: Traffic
    known: Expectation
    history: History
    findings: Findings
    scratch: Scratch
    weakest: float
    latest: int  # if 0 or more, the rows are late labels, with each matcher's leader as a list of one


@kernel
def watch(detector: Detector, probes: Probes, start: int) -> int:
    """Returns the first row from `start` at which a verdict changed, or the number of rows."""
    views, findings = detector.scratch.views, detector.findings
    for row in range(start, len(probes.sequence)):
        segment, changed, trusted = probes.segment[row], False, False
        for number in range(len(views)):
            trusted |= not (probes.shadow[number] or is_named(findings, segment, number))
        for number in range(len(views)):
            excluded = probes.shadow[number] or (trusted and is_named(findings, segment, number))
            views[number].witness = probes.count[row, number] > 0 and not excluded
        find_consensus(detector.scratch, probes, row)
        if detector.latest < 0:
            count_runs(detector.cusum, detector.counters, probes, row, views)
        for number in range(len(views)):
            if probes.status[row, number] < Status.FAILED.value:
                _test(detector, probes, row, number)
        sequence = max(detector.latest, probes.sequence[row])
        for number in range(len(views)):
            for scope in range(2 if segment else 1):
                changed |= judge(detector.cusum, findings, (scope * segment, number), probes.shadow, sequence)
        if changed:
            return row
    return len(probes.sequence)


@inner
def _take_label(detector: Detector, probes: Probes, row: int, number: int, gallery: float) -> bool:
    """Makes the label the favourite, unless matchers seldom find the labels: then they are wrong."""
    views, found = detector.scratch.views, detector.history.labels_found[probes.segment[row]]
    truth, source, voices = probes.truth[row], -1, 0
    for other in range(len(views)):
        if other == number or not probes.shadow[other]:
            voices += 1
            source = other if probes.top_ids[row, other, 0] == truth else source
    found[number] += ((source >= 0) - found[number]) / 24
    if found[number] < 0.2 + min(voices / gallery, 0.5):
        return False
    view = views[number]
    # A mate that nobody finds is a hard probe, and counts against nobody.
    view.candidate, view.source = truth if source >= 0 else np.uint64(0), source
    view.rank = rank_of(probes, row, number, truth)
    return True


@inner
def _test(detector: Detector, probes: Probes, row: int, number: int) -> None:
    cusum, findings, views = detector.cusum, detector.findings, detector.scratch.views
    segment, count, late = probes.segment[row], probes.count[row, number], detector.latest >= 0
    at, view, recent = (segment, number), views[number], detector.history.recent[segment, number, int(late)]
    # A shortlist does not tell the gallery's size. The guess only starts the count of chance hits.
    gallery = float(max(count, 2) if probes.dense[row, number] else max(10 * count, 200))
    view.labelled = probes.truth[row] != 0 and _take_label(detector, probes, row, number, gallery)
    stale = probes.sequence[row] < max(findings.since[0, number], findings.since[at])
    if (
        not view.candidate
        or (late and (stale or not view.labelled))
        or is_repeat(recent, view.candidate, gallery / 32)
    ):
        return
    cell, trust, fell = LATE_LABEL_CELL if late else LABEL_CELL, 1.0, False
    if not view.labelled:
        witness = views[view.source]
        if view.witnesses > 1:
            clear, agreed = view.leading >= max(2, view.witnesses / 2), view.agreement
            overlap = view.overlap if probes.count[row, view.source] >= SHORTEST_MEASURED else math.nan
        else:  # A lone witness is believed where it is sure, as far as its runners-up are not.
            clear = witness.standout > SURE
            agreed, overlap = 1.0 * clear, 0.04 + 3 * witness.runner_up_sure
        fell = follow_traffic(detector.traffic, at, view.clarity, agreed, overlap, SPAN)
        cell = cell_of(detector.traffic.clarity[at], view.margin)
        trust = trust_in_agreement(detector.traffic, at, gallery) * clear
    if count and probes.lacks[row, number, view.source]:
        return
    _test_last_place(detector, probes, row, number)

    accused = (
        is_named(findings, segment, number)
        or is_firing(cusum, 0, number)
        or is_firing(cusum, segment, number)
    )
    level = max(cusum.level[0, number, ALONE], cusum.level[segment, number, ALONE])
    # A fault must not lower the bar for itself, but a weak matcher must be able to.
    pace = 0.0 if accused else 1.0 if level < MOST_CREDIT else 0.1
    if accused and total_of(detector.known.ranks[number, cell]) < RECENT:
        trust = max(trust, 0.06)  # it was never seen healthy, and needs a way to show that it is
    trial = Trial(cell, band_of(view.rank, gallery), count, gallery, trust, pace)
    step = max(surprise(detector.known, at, trial, detector.weakest), -MOST_CREDIT)
    if pace and not late:
        if recent[2]:
            count_band(
                detector.known.chance[number], band_of(rank_of(probes, row, number, recent[2]), gallery), pace
            )
        sure = detector.history.runner_up_sure
        sure[at] += (view.runner_up_sure - sure[at]) / min(detector.traffic.seen[at] + 20, LONG_SPAN)
    if abs(step) > TELLING:
        view.lagging = probes.top_ids[row, number, 0] == recent[1]
        for scope in range(2 if segment else 1):
            note_symptoms(findings, cusum, probes, row, (scope * segment, number), views, step)
    if step > 0 and count >= EVIDENCE_DEPTH and probes.min_id[row, number] == view.candidate:
        step += 1.0  # last place is what a reversed matcher gives the mate
    if fell and not accused:  # Its misses were the strangers' doing.
        for test in range(OUTVOTED, ALONE + 1):
            advance(
                cusum,
                (segment, number, test),
                -cusum.level[segment, number, test],
                probes.sequence[row],
                False,
            )
    else:
        _advance(detector, at, trial, step, probes.sequence[row])


@inner
def _test_last_place(detector: Detector, probes: Probes, row: int, number: int) -> None:
    """A lone witness that is seldom sure is hardly believed, but chance does not put its favourites last."""
    views, at, last = detector.scratch.views, (probes.segment[row], number), detector.history.ranked_last
    view, step = views[number], 0.0
    # Where two agree on the worst candidates too, only the one whose leader stands out says which end is up.
    tells = probes.count[row, number] * LAST_BY_CHANCE >= 1 and views[view.source].standout > view.standout
    if view.rank == 1:
        step = -MOST_CREDIT
    elif tells and view.witnesses == 1 and probes.min_id[row, number] == view.candidate != last[at]:
        step, last[at] = math.log(LAST_IF_REVERSED / LAST_BY_CHANCE), view.candidate
    elif tells and not is_named(detector.findings, at[0], number):
        step = math.log((1 - LAST_IF_REVERSED) / (1 - LAST_BY_CHANCE))
    advance(detector.cusum, (at[0], number, int(RANKS_LAST)), step, probes.sequence[row], view.rank == 1)


@inner
def _advance(detector: Detector, at: tuple[int, int], trial: Trial, step: float, sequence: int) -> None:
    cusum, view, (segment, number) = detector.cusum, detector.scratch.views[at[1]], at
    # In an even split neither side is outvoted, and each vouches for its own.
    split = (
        not view.labelled
        and view.witnesses > 2
        and view.rank != 1
        and view.allies + 1 >= max(view.leading, 2)
    )
    split = split and view.leading > 0
    named, healthy = is_named(detector.findings, segment, number), trial.band == 0 and step < -1
    backed = view.labelled or named or (view.listing > 1 and not split)
    # Once it is accused, bad news counts double, so that a matcher on the borderline does not come and go.
    if cusum.firing[0, number, ALONE] or cusum.firing[segment, number, ALONE]:
        advance(cusum, (segment, number, int(ALONE)), 2 * step if step > TELLING else step, sequence, healthy)
    else:
        advance(cusum, (segment, number, int(ALONE)), step - LEAK, sequence, healthy)
    vouched = split and not backed and step > 0
    step = -MOST_CREDIT if vouched else (step if backed or step < 0 else 0.0) - LEAK * (not named)
    advance(cusum, (segment, number, int(OUTVOTED)), step, sequence, healthy)

    # With part of its gallery shuffled it finds many mates, but is sure of the wrong id on the rest.
    usual, step = min(0.05 + 1.5 * detector.history.runner_up_sure[at] + 1 - trial.trust, 0.3), 0.0
    if trial.trust > 0.8 and backed and trial.band == MISSED and view.standout > SURE:
        step = math.log(OFTEN_CONTRADICTED / usual) * (1 + named)
    elif vouched:
        step = -MOST_CREDIT
    elif trial.trust > 0.8 or healthy:
        step = -0.25 if named else math.log((1 - OFTEN_CONTRADICTED) / (1 - usual))
    advance(cusum, (segment, number, int(CONTRADICTED)), step, sequence, healthy)
