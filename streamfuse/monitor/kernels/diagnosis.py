"""Turns the levels of a matcher's tests into a verdict, and tells the cause from what it missed."""

import math
from typing import Any, NamedTuple

import numpy as np

from streamfuse.arrays import Bools, Floats, Ints, Keys
from streamfuse.monitor.kernels.consensus import Probes
from streamfuse.monitor.kernels.cusum import Cusum, is_firing
from streamfuse.scoring.kernels.compiled import inner

# ALONE weighs every probe. OUTVOTED takes the same steps, but blames only where a majority or a label does.
TESTS = ("silent", "stuck", "outvoted", "contradicted", "last", "alone")
SILENT, STUCK, OUTVOTED, CONTRADICTED, RANKS_LAST, ALONE = range(len(TESTS))

VERDICTS = (None, "conflict", "misaligned", "dead", "reversed", "stuck", "silent")
HEALTHY, CONFLICT, IS_MISALIGNED, IS_DEAD, IS_REVERSED, IS_STUCK, IS_SILENT = range(len(VERDICTS))

SYMPTOMS = 10
TRIALS, MISSES, LABELLED, EMPTY, FLAT, LAST, REPEATED, LAGGED, STANDOUT, PEER_STANDOUT = range(SYMPTOMS)

# For how many probes a new cause must hold before it is announced.
PATIENCE = 100
# Steps smaller than this come from probes that say next to nothing.
TELLING = 0.3
# The mean of log(1 + standout) over leaders that are no mate.
IDLE = 0.6


class Findings(NamedTuple):
    """Segments x matchers."""

    verdict: Ints
    since: Ints  # the first probe after it last failed or recovered
    wavering: Ints
    symptoms: Floats  # x SYMPTOMS, counted since its levels left 0
    last_leader: Keys
    hits: Floats  # how many probes `standout` rests on
    standout: Floats  # its usual log(1 + standout)
    positive: Bools  # whether its scores were all positive when it last agreed


def start_findings(matchers: int) -> dict[str, Any]:
    kinds = {"verdict": int, "since": int, "wavering": int, "last_leader": np.uint64, "positive": bool}
    state: dict[str, Any] = {
        name: np.zeros((1, matchers), kinds.get(name, float)) for name in Findings._fields
    }
    return state | {"symptoms": np.zeros((1, matchers, SYMPTOMS))}


@inner
def is_named(findings: Findings, segment: int, number: int) -> bool:
    return bool(max(findings.verdict[0, number], findings.verdict[segment, number]) > CONFLICT)


@inner
def note_symptoms(
    findings: Findings, cusum: Cusum, probes: Probes, row: int, at: tuple[int, int], views: Any, step: float
) -> None:
    segment, number = at
    view, symptoms, level = views[number], findings.symptoms[at], cusum.level[at]
    count, leader = probes.count[row, number], probes.top_ids[row, number, 0]
    top, low = probes.top_scores[row, number, 0], probes.min[row, number]
    kept = 0.98 if findings.verdict[at] else 1.0 if level[ALONE] or level[CONTRADICTED] else 0.0
    for symptom in range(SYMPTOMS):
        symptoms[symptom] *= kept
    symptoms[TRIALS] += 1
    if step > 0:
        symptoms[MISSES] += 1
        symptoms[LABELLED] += view.labelled
        symptoms[EMPTY] += not count
        symptoms[FLAT] += count > 1 and top == low
        symptoms[LAST] += probes.min_id[row, number] == view.candidate or (findings.positive[at] and top <= 0)
        symptoms[REPEATED] += leader == findings.last_leader[at]
        symptoms[LAGGED] += view.lagging
        symptoms[STANDOUT] += _tamed(view.standout)
        symptoms[PEER_STANDOUT] += _tamed(views[view.source].standout)
    elif not is_named(findings, segment, number) and view.standout >= 0:
        findings.hits[at] = min(findings.hits[at] + 1, PATIENCE)
        findings.standout[at] += (_tamed(view.standout) - findings.standout[at]) / findings.hits[at]
        findings.positive[at] = low >= 0
    findings.last_leader[at] = leader


@inner
def _tamed(standout: float) -> float:
    """A list too short to measure counts as lively, so that it is never taken for dead."""
    return math.log1p(min(standout, 20.0) if standout >= 0 else 20.0)


@inner
def _diagnose(findings: Findings, firing: Bools, at: tuple[int, int]) -> int:
    symptoms = findings.symptoms[at]
    misses = symptoms[MISSES]
    if firing[RANKS_LAST] and not (firing[SILENT] or firing[STUCK]):
        return IS_REVERSED
    if misses < 3 and not (firing[SILENT] or firing[STUCK]):  # too little to go by
        return int(max(findings.verdict[at], IS_MISALIGNED))
    if firing[SILENT] or 2 * symptoms[EMPTY] > misses:
        return IS_SILENT
    if 2 * symptoms[FLAT] > misses:
        return IS_DEAD
    # Reversed scores that tie at the top lead with the same id every time, so they look stuck too.
    if 4 * symptoms[LAST] > misses and not firing[STUCK]:
        return IS_REVERSED
    if firing[STUCK] or 4 * symptoms[REPEATED] > 3 * misses:
        return IS_STUCK
    # Until it has a record of its own, its leaders should stand out about as far as the others'.
    usual = (findings.hits[at] * findings.standout[at] + symptoms[PEER_STANDOUT] / misses) / (
        findings.hits[at] + 1
    )
    idle = usual > 2 * IDLE and symptoms[STANDOUT] < (IDLE + 0.5 * (usual - IDLE)) * misses
    return IS_DEAD if idle and 7 * symptoms[LAGGED] < misses else IS_MISALIGNED


@inner
def judge(cusum: Cusum, findings: Findings, at: tuple[int, int], shadow: Bools, sequence: int) -> bool:
    """Returns whether the matcher's verdict in this segment changed."""
    segment, number = at
    before, level = findings.verdict[at], cusum.level[at]
    if is_firing(cusum, segment, number):
        verdict = _diagnose(findings, cusum.firing[at], at)
        proven = before > CONFLICT or 2 * level[OUTVOTED] >= cusum.limit or verdict > IS_DEAD
        for test in range(ALONE):
            proven |= cusum.firing[at][test]
        if not (
            proven or ((shadow[number] or verdict == IS_DEAD) and _has_calm_peer(cusum, findings, at, shadow))
        ):
            verdict = HEALTHY if shadow[number] else CONFLICT
    elif not before or (before > CONFLICT and 8 * level[ALONE] > cusum.limit):
        return False  # a counter clears quickly, and the matcher may still be broken in another way
    else:
        verdict = HEALTHY
    findings.wavering[at] = findings.wavering[at] + 1 if verdict != before else 0
    if verdict == before or (min(verdict, before) > CONFLICT and findings.wavering[at] < PATIENCE):
        return False
    findings.verdict[at], findings.wavering[at] = verdict, 0
    if (verdict > CONFLICT) != (before > CONFLICT):
        findings.since[at] = sequence + 1
        if verdict > CONFLICT and not shadow[number]:
            _clear_others(cusum, findings, segment)
    return True


@inner
def _has_calm_peer(cusum: Cusum, findings: Findings, at: tuple[int, int], shadow: Bools) -> bool:
    """Whether the disagreement is one-sided: a matcher without evidence accuses nobody in turn."""
    found = False
    for other in range(len(shadow)):
        calm = 4 * cusum.level[at[0], other, ALONE] < cusum.limit
        found |= calm and not (shadow[other] or is_named(findings, at[0], other))
    return found


@inner
def _clear_others(cusum: Cusum, findings: Findings, segment: int) -> None:
    """Their disagreement so far may have been the culprit's doing."""
    for scope in range(segment, segment + 1 if segment else len(findings.verdict)):
        for other in range(findings.verdict.shape[1]):
            if findings.verdict[scope, other] <= CONFLICT:
                cusum.level[scope, other, ALONE] = cusum.level[scope, other, OUTVOTED]
                cusum.firing[scope, other, ALONE], findings.verdict[scope, other] = False, HEALTHY
