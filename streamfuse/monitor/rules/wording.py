"""What `matcher_failure` and `matcher_conflict` tell the operator."""

from typing import Any

import numpy as np

from streamfuse.arrays import Bools
from streamfuse.monitor.kernels import diagnosis
from streamfuse.monitor.kernels.diagnosis import ALONE, CONFLICT, TESTS, VERDICTS
from streamfuse.plugin import Alert, State

FINDINGS = {
    "silent": "failed or was late on {misses} probes in a row",
    "stuck": "gave the same answer to {misses} probes in a row",
    "outvoted": "missed {misses} of the last {trials} candidates that the other matchers agreed on",
    "contradicted": "was sure of the wrong candidate on many of the last {trials} probes checked",
    "last": "often gave its worst score to the candidate that another matcher favoured",
    "labels": "missed {misses} of the last {trials} labelled mates that another matcher found",
    "alone": "missed {misses} of the last {trials} candidates that another matcher favoured",
}

# What each cause looks like, and what to do about it.
CAUSES = {
    "misaligned": (
        "It is confident, but about the wrong ids.",
        "Check that its gallery ids are in the order of its scores, and that it answers the right probe.",
    ),
    "dead": (
        "Its scores hold no evidence.",
        "Check its sensor or input, and that its model and its enrolled templates are of the same version; "
        "then its gallery ids, and that any shortlist holds its best candidates, not its worst.",
    ),
    "reversed": (
        "The mate gets its worst score, as when a distance is read as a similarity.",
        "Check its direction setting (--distance), and whether its scores have changed sign.",
    ),
    "stuck": (
        "It gives the same answer again and again.",
        "Check for a frozen sensor, a stale cache or a hung process.",
    ),
    "silent": (
        "It gives no answers.",
        "Check that it is running, can reach its gallery and answers in time.",
    ),
}

CONFLICT_STEP = (
    "Check each one's gallery ids and probe order, starting with what changed last, or send labels for some "
    "fifty probes so that the culprit can be named."
)


def failure_alert(state: State, at: tuple[int, int], name: str, about: dict[str, Any]) -> Alert:
    """The first alert fixes the onset, which a later one for another cause repeats."""
    about = {**about, "rule": "matcher_failure", "matcher": name}
    if state["verdict"][at] <= CONFLICT:
        state["began"][at] = -1
        return Alert(**about, state="resolved", message=f"{name} has recovered.")
    if state["began"][at] < 0:
        state["began"][at] = _onset(state["onset"][at][state["firing"][at]])
    cause, figures = str(VERDICTS[state["verdict"][at]]), _figures(state, at)
    symptom, next_step = CAUSES[cause]
    return Alert(
        **about,
        state="firing",
        message=f"{name} {FINDINGS[figures['test']].format(**figures)}. Likeliest cause: {cause}. "
        f"{symptom} {next_step}",
        figures={"cause": cause, **figures, "onset": int(state["began"][at]), "next_step": next_step},
    )


def conflict_alert(
    state: State, segment: int, names: tuple[str, ...], shadow: Bools, about: dict[str, Any]
) -> Alert:
    verdicts = state["verdict"][segment]
    if not state["conflict"][segment]:
        named = (np.maximum(verdicts, state["verdict"][0]) > CONFLICT).any()
        message = "The matcher at fault has been named." if named else "The matchers agree again."
        return Alert(**about, rule="matcher_conflict", state="resolved", message=message)
    involved = [name for name, party in zip(names, (verdicts <= CONFLICT) & ~shadow, strict=True) if party]
    first = int((verdicts == CONFLICT).argmax())
    counts = {key: _figures(state, (segment, first))[key] for key in ("misses", "trials")}
    onset = _onset(state["onset"][segment, first, ALONE])
    return Alert(
        **about,
        rule="matcher_conflict",
        state="firing",
        message=f"The matchers {', '.join(involved)} disagree: {names[first]} "
        f"{FINDINGS['alone'].format(**counts)}. Nothing shows which side is wrong, so none is removed. "
        f"{CONFLICT_STEP}",
        figures={"matchers": involved, **counts, "onset": onset, "next_step": CONFLICT_STEP},
    )


def _onset(onsets: Any) -> int:
    return max(int(np.min(onsets)), 0)


def _figures(state: State, at: tuple[int, int]) -> dict[str, Any]:
    test, symptoms = TESTS[state["firing"][at].argmax()], state["symptoms"][at]
    if test in ("silent", "stuck"):
        run = int(state["run"][at][TESTS.index(test)])
        return {"test": test, "misses": run, "trials": run}
    misses, trials = symptoms[diagnosis.MISSES], symptoms[diagnosis.TRIALS]
    if test == "alone" and 2 * state["level"][at][diagnosis.OUTVOTED] >= state["level"][at][ALONE]:
        test = "outvoted"
    if test == "outvoted" and 2 * symptoms[diagnosis.LABELLED] > misses:
        test = "labels"
    return {"test": test, "misses": round(misses), "trials": round(trials)}
