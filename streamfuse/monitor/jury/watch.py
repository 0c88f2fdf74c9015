"""Takes the probes one at a time, so that nothing can depend on where a batch ends."""

from streamfuse.arrays import AnyArray
from streamfuse.monitor.jury.reading import SURE_BY_CHANCE, count_ids, is_frozen, read_answer, seen_lately
from streamfuse.monitor.jury.records import (
    ALONE,
    CONTRADICTED,
    LABELS,
    OUTVOTED,
    SILENT,
    STUCK,
    UPSIDE_DOWN,
    Jury,
    Probes,
)
from streamfuse.monitor.jury.trials import (
    OFTEN_CONTRADICTED,
    rank_odds,
    rank_trial,
    run_trial,
    share_trial,
    tally,
)
from streamfuse.monitor.jury.trust import (
    NOW,
    best_claim,
    count_votes,
    is_beyond_doubt,
    is_repeat,
    learn_pair,
    learn_sureness,
)
from streamfuse.monitor.jury.verdicts import reach_verdicts
from streamfuse.scoring.kernels.compiled import inlined, inner, kernel

# Suspicion fades by this factor with each probe, so that rare false leads cannot add up over a long stream.
FADING = 0.995
# Labels count while some matcher leads with at least this share of them. If none does, they are the fault.
CREDIBLE_LABELS = 0.25
# Leaders that agree less often than this leave room for the idea that every matcher is reversed.
SELDOM = 0.1


@kernel
def watch(jury: Jury, probes: Probes, start: int, latest: int) -> int:
    """Returns the first row from `start` at which a verdict changed, or the number of rows.

    With `latest` at 0 or more, the rows are late labels of earlier probes, and only the labels are news.
    """
    for row in range(start, len(probes.sequence)):
        _read(jury, probes, row)
        if latest < 0:
            _remember(jury, probes, row)
        labelled = _try_label(jury, probes, row)
        if latest < 0:
            _try_answers(jury, probes, row, labelled)
        if reach_verdicts(jury, max(latest, probes.sequence[row])):
            return row
    return len(probes.sequence)


@inner
def _read(jury: Jury, probes: Probes, row: int) -> None:
    stream, size = jury.stream[0], len(jury.answers)
    failed = 0
    for number in range(size):
        failed += jury.matchers[number].cause != 0
        if not probes.dense[row, number]:
            count_ids(stream, jury.sketch, probes.top_ids[row, number])
        stream.gallery = max(stream.gallery, stream.listed, probes.count[row, number])
    for number in range(size):
        read_answer(jury.answers[number], probes, row, number, stream.gallery)
        jury.answers[number].trusted = failed == size or not jury.matchers[number].cause


@inner
def _remember(jury: Jury, probes: Probes, row: int) -> None:
    size, gallery = len(jury.answers), jury.stream[0].gallery
    for number in range(size):
        answer = jury.answers[number]
        answer.repeats = seen_lately(jury.recent[number], answer.first, gallery)
        answer.last_repeats = seen_lately(jury.recent[size + number], answer.last, gallery)
        top, low = probes.top_scores[row, number, 0], probes.min[row, number]
        answer.frozen = is_frozen(jury.matchers[number], answer, top, low)
    count_votes(jury.answers, jury.matchers, jury.pairs)
    for number in range(size):
        # Scores that are reversed before a shortlist is cut lose the mate altogether. Only their sign tells.
        answer, matcher = jury.answers[number], jury.matchers[number]
        if answer.backing:
            matcher.positive = probes.min[row, number] >= 0
        answer.negated = matcher.positive and probes.top_scores[row, number, 0] <= 0


@inner
def _try_label(jury: Jury, probes: Probes, row: int) -> bool:
    """Returns whether the label settles this probe. It counts against nobody unless a matcher found it."""
    truth, stream, size = probes.truth[row], jury.stream[0], len(jury.answers)
    if not truth:
        return bool(probes.unenrolled[row])
    if not seen_lately(jury.recent[2 * size], truth, stream.gallery):
        witness = -1
        for number in range(size):
            answer = jury.answers[number]
            if answer.leader == truth:
                witness = number
            if answer.last:
                _try_upside_down(jury, number, answer.last == truth)
        stream.labels_borne_out += ((witness >= 0) - stream.labels_borne_out) / NOW
        trust = 1 - min(size / stream.gallery, 0.1) / stream.labels_borne_out
        if witness >= 0 and stream.labels_borne_out >= CREDIBLE_LABELS:
            for number in range(size):
                # A late label says nothing of a matcher that has failed or recovered since its probe.
                if probes.sequence[row] >= jury.matchers[number].since:
                    _try_candidate(jury, probes, row, number, witness, trust, int(LABELS))
    return bool(stream.labels_borne_out >= CREDIBLE_LABELS)


@inlined
def _try_answers(jury: Jury, probes: Probes, row: int, labelled: bool) -> None:
    answers, size = jury.answers, len(jury.answers)
    fresh = not is_repeat(answers)
    voters, moving = _count_answers(answers)
    for number in range(size):
        answer, tests = answers[number], jury.tests[number]
        if answer.count and not answer.flat:
            # When every answer repeats, or others back this one, it is the probe that has not changed.
            excused = (size > 1 and not moving) or (answer.trusted and answer.backing > 0)
            if not (answer.frozen and excused):
                run_trial(tests[STUCK], answer.frozen, jury.limit)
        if fresh or not answer.absent:
            run_trial(tests[SILENT], answer.absent, jury.limit)
        witness, votes, trust = best_claim(answers, jury.pairs, number)
        _estimate(jury, number, witness, votes)
        if not labelled:
            _try_peers(jury, probes, row, number, witness, votes, trust, voters)
        if fresh and not labelled and answer.count:
            mate_is_last = witness >= 0 and answer.last == answers[witness].leader
            happened = answer.last != 0 and (mate_is_last or _shares_last_place(answers, jury.pairs, number))
            if not (happened and answer.last_repeats):
                _try_upside_down(jury, number, happened)
        for kind in range(UPSIDE_DOWN, len(tests)):
            if fresh and not tests[kind].tripped and kind != LABELS and tests[kind].level < jury.limit:
                tests[kind].level = max(tests[kind].level * FADING, 1.0)
    if fresh:
        ids = probes.top_ids[row]
        for number in range(size):
            if answers[number].count:
                learn_sureness(jury.matchers[number], answers[number])
                for other in range(number + 1, size):
                    if answers[other].count:
                        learn_pair(
                            jury.pairs[number, other],
                            answers[number],
                            answers[other],
                            ids[number],
                            ids[other],
                        )


@inner
def _count_answers(answers: AnyArray) -> tuple[int, int]:
    """Those of trusted matchers, and those that differ from the one before."""
    voters = moving = 0
    for number in range(len(answers)):
        voters += answers[number].trusted and answers[number].count > 0
        moving += answers[number].count > 0 and not answers[number].frozen
    return voters, moving


@inner
def _estimate(jury: Jury, number: int, witness: int, votes: int) -> None:
    """A candidate that two others lead with stands in for the label."""
    if votes > 1 and not jury.stream[0].conflict and is_beyond_doubt(jury.answers, witness, number):
        jury.matchers[number].judged += 1
        jury.matchers[number].right += jury.answers[number].first == jury.answers[witness].leader


@inner
def _try_peers(
    jury: Jury, probes: Probes, row: int, number: int, witness: int, votes: int, trust: float, voters: int
) -> None:
    answer, matcher = jury.answers[number], jury.matchers[number]
    allies = answer.votes + (not answer.trusted) if answer.backing else 1
    if votes > allies or (votes > 1 and answer.leader == jury.answers[witness].leader):
        _try_candidate(jury, probes, row, number, witness, trust, int(OUTVOTED))
    elif allies > 1 and 2 * allies >= voters and not answer.repeats:
        # Half of the matchers cannot be outvoted, so in an even split each side vouches for its own.
        _try_candidate(jury, probes, row, number, answer.partner, answer.backing, int(OUTVOTED))
        if not votes and allies == voters:
            witness, votes, trust = answer.partner, 1, answer.backing
    elif votes and matcher.cause:
        _try_candidate(jury, probes, row, number, witness, trust, int(OUTVOTED))
    # Agreeing with its own side does not end a conflict.
    own_side = (
        jury.stream[0].conflict and 2 * votes + 2 <= voters and answer.leader == jury.answers[witness].leader
    )
    if votes and not matcher.cause and not own_side:
        _try_candidate(jury, probes, row, number, witness, trust, int(ALONE))


@inner
def _try_candidate(
    jury: Jury, probes: Probes, row: int, number: int, witness: int, trust: float, kind: int
) -> None:
    """Did the matcher find the witness's leader? Pass `int(KIND)`, or numba compiles this for each kind."""
    answer, matcher, tests = jury.answers[number], jury.matchers[number], jury.tests[number]
    if answer.absent:
        return
    candidate = jury.answers[witness].leader
    answer.lagging = answer.first == jury.recent[witness, 1]
    odds = rank_odds(
        probes.top_ids[row, number], probes.top_scores[row, number], answer, candidate, jury.weakest
    )
    if not probes.lacks[row, number, witness]:
        for moved in range(OUTVOTED, len(tests)):
            # A label that is found clears the matcher of what its peers say, too.
            cleared = kind == LABELS and odds[1] > 1 and moved in (OUTVOTED, ALONE)
            if moved == (OUTVOTED if matcher.cause else kind) or cleared:
                rank_trial(tests[moved], answer, candidate, odds, trust, jury.limit)
    # In an even split, a matcher is contradicted whenever its ally slips.
    checkable = kind == LABELS or (kind == OUTVOTED and (matcher.cause or not jury.stream[0].conflict))
    if checkable and (answer.measured or odds[0]):
        contradicted = answer.sure and not odds[0]
        tally(tests[CONTRADICTED], answer, candidate, contradicted)
        # Where there is a mate, the runner-up is the best non-mate: it shows how often one looks sure.
        usual = 2 * SURE_BY_CHANCE + 1.5 * matcher.runner_up_sure + 1 - trust
        share_trial(tests[CONTRADICTED], contradicted, usual, OFTEN_CONTRADICTED, jury.limit)


@inner
def _shares_last_place(answers: AnyArray, pairs: AnyArray, number: int) -> bool:
    """Whether half of the others, with whom it seldom shares first place, put the same candidate last."""
    sharing = 0
    for other in range(len(answers)):
        if other != number and answers[other].last == answers[number].last:
            sharing += pairs[min(number, other), max(number, other)].agree_now < SELDOM
    return sharing > 0 and 2 * sharing >= len(answers) - 1


@inner
def _try_upside_down(jury: Jury, number: int, happened: bool) -> None:
    answer, test = jury.answers[number], jury.tests[number, UPSIDE_DOWN]
    if happened or test.level > 1:
        tally(test, answer, answer.last, happened)
        usual = SELDOM + max(2 / answer.gallery, 0.5 / answer.count)
        share_trial(test, happened, usual, 0.5, jury.limit)
