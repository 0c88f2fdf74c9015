"""Turns the levels of the tests into verdicts: failed and why, recovered, or in conflict."""

import math

from streamfuse.arrays import AnyArray
from streamfuse.monitor.jury.reading import SURE_BY_CHANCE
from streamfuse.monitor.jury.records import (
    ALONE,
    CONTRADICTED,
    LABELS,
    OUTVOTED,
    SILENT,
    STUCK,
    Cause,
    Jury,
    Record,
)
from streamfuse.monitor.jury.trials import clear
from streamfuse.scoring.kernels.compiled import inlined, inner

# For how many probes a new cause must hold before it is announced. Each announcement doubles this.
PATIENCE = 100


@inner
def diagnose(test: Record) -> int:
    """The likeliest cause of a run of misses."""
    if 2 * test.empty > test.misses:
        return Cause.SILENT.value
    if 2 * test.flat > test.misses:
        return Cause.DEAD.value
    if 3 * test.last > test.misses:
        return Cause.REVERSED.value
    if 4 * test.repeated > 3 * test.misses:
        return Cause.STUCK.value
    if 7 * test.lagged > test.misses:
        return Cause.MISALIGNED.value
    # `evidence_of` averages 1 for a non-mate, and about 2 to 4 for mates, as they are seldom or always sure.
    midway = 1.4 + 1.3 * test.past_sure / test.past_trials
    if 2 * test.measured > test.misses and test.standout < midway * test.measured:
        return Cause.DEAD.value
    return Cause.MISALIGNED.value


@inner
def lifeless_odds(test: Record) -> float:
    """The log odds that a matcher is now sure only by chance, against as often as it used to be."""
    usual = 0.6 * test.past_sure / test.past_trials
    if usual <= 2 * SURE_BY_CHANCE:
        return 0.0
    sure, unsure = SURE_BY_CHANCE / usual, (1 - SURE_BY_CHANCE) / (1 - usual)
    return float(test.lively * math.log(sure) + (test.trials - test.lively) * math.log(unsure))


@inner
def gives_itself_away(test: Record, limit: float) -> bool:
    """Whether a matcher that disagrees with an equal is shown by its own scores to be the one at fault."""
    cause = diagnose(test)
    if cause == Cause.DEAD.value and 2 * test.flat <= test.misses:
        return bool(2 * lifeless_odds(test) >= math.log(limit))
    return bool(cause != Cause.MISALIGNED.value)


@inner
def judge(matcher: Record, tests: AnyArray, limit: float) -> bool:
    """Returns whether the matcher failed, recovered, or turned out to have another fault."""
    leading, settled = -1, True
    for kind in range(len(tests)):
        test = tests[kind]
        if test.level >= limit and not test.tripped:
            if kind <= CONTRADICTED:
                test.tripped = True
                matcher.test = matcher.test if matcher.cause else kind
            elif not matcher.cause and (kind != ALONE or gives_itself_away(test, limit)):
                tests[OUTVOTED] = test
                tests[OUTVOTED].tripped = True
                matcher.test = kind
    for kind in range(CONTRADICTED, -1, -1):
        leading = kind if tests[kind].tripped else leading
        settled &= kind == CONTRADICTED or tests[kind].level ** 4 < limit
    if leading < 0:
        if not (matcher.cause and settled):
            return False
        matcher.cause = matcher.wavering = matcher.changes = 0
        for kind in range(CONTRADICTED, len(tests)):
            clear(tests[kind])
        return True

    if leading <= STUCK:
        cause = Cause.SILENT.value if leading == SILENT else Cause.STUCK.value
    else:
        cause = diagnose(tests[leading])
    matcher.wavering = matcher.wavering + 1 if cause != matcher.cause else 0
    if matcher.cause:
        if matcher.wavering < PATIENCE << matcher.changes:
            return False
        matcher.changes += 1
        matcher.test = leading
    matcher.cause, matcher.wavering = cause, 0
    return True


@inlined
def reach_verdicts(jury: Jury, sequence: int) -> bool:
    """Returns whether anything changed, and marks what did."""
    stream, limit = jury.stream[0], jury.limit
    changed = named = conflict = False
    for number in range(len(jury.matchers)):
        matcher = jury.matchers[number]
        matcher.changed = judge(matcher, jury.tests[number], limit)
        if matcher.changed:
            matcher.since = sequence + 1
            changed = True
            named |= matcher.cause != 0
    for number in range(len(jury.matchers)):
        tests = jury.tests[number]
        alone = tests[ALONE]
        if named or jury.matchers[number].cause:
            # Any disagreement so far may have been the failed matcher's doing.
            clear(alone)
        elif alone.level >= limit and not alone.tripped:
            # Hold back while another test is on its way to naming the culprit.
            suspected = max(tests[OUTVOTED].level, tests[LABELS].level) ** 8 >= limit
            alone.tripped = not suspected and lifeless_odds(alone) <= 0
        conflict |= alone.tripped
    stream.conflict_changed = conflict != stream.conflict
    stream.conflict = conflict
    return bool(changed or stream.conflict_changed)
