"""How likely a leader is to be the mate, given who else leads with it and how far it stands out.

Agreement alone is not enough. Two face matchers also agree on look-alikes, and when few probes are enrolled
most of their agreements are of that kind. So each rate is set against the same rate among runners-up, who
are not mates, in the way that a false discovery rate is estimated from decoys.
"""

from streamfuse.arrays import AnyArray, Keys
from streamfuse.monitor.jury.reading import SURE_BY_CHANCE
from streamfuse.monitor.jury.records import Record
from streamfuse.scoring.kernels.compiled import inner

# Rates are kept over two spans of probes and the lower one is used: one is quick to fall, the other steady.
NOW, USUALLY = 24.0, 200.0
RUNNERS_UP = 4
# How often two matchers are taken to share a mistake until their lists have shown otherwise.
PRESUMED_OVERLAP = 0.2
# With this overlap, each has the other's leader in its top 20 more often than the reference has a mate.
KINDRED_OVERLAP = 0.25
# Below this, trust is within the noise of its own estimate, and counts as none.
LEAST_TRUST = 0.6


@inner
def learn_sureness(matcher: Record, answer: Record) -> None:
    matcher.answers += 1
    matcher.sure_now += (answer.sure - matcher.sure_now) / min(matcher.answers + 1, NOW)
    matcher.sure_usually += (answer.sure - matcher.sure_usually) / min(matcher.answers + 1, USUALLY)
    matcher.runner_up_sure += (answer.runner_up_sure - matcher.runner_up_sure) / min(
        matcher.answers + 1, USUALLY
    )


@inner
def learn_pair(pair: Record, one: Record, other: Record, ids: Keys, other_ids: Keys) -> None:
    agree = one.leader != 0 and one.leader == other.leader
    pair.probes += 1
    pair.agree_now += (agree - pair.agree_now) / min(pair.probes + 1, NOW)
    pair.agree_usually += (agree - pair.agree_usually) / min(pair.probes + 1, USUALLY)
    gallery = max(one.gallery, other.gallery)
    if not pair.compared:
        pair.overlap = PRESUMED_OVERLAP
    if min(one.count, other.count) > RUNNERS_UP and one.trusted and other.trusted:
        shared = 0
        for place in range(1, RUNNERS_UP + 1):
            for other_place in range(1, RUNNERS_UP + 1):
                shared += ids[place] == other_ids[other_place]
        pair.compared += 1
        beyond_chance = shared / RUNNERS_UP - RUNNERS_UP / gallery
        pair.overlap += (beyond_chance - pair.overlap) / min(pair.compared + 1, USUALLY)

    # If a share e of probes has a mate that both find, they agree on e + (1 - e) * chance of all probes.
    chance = max(pair.overlap, 0.0) + 1 / gallery
    agreement = min(pair.agree_now, pair.agree_usually)
    trust = (agreement - chance) / (1 - chance) / agreement if agreement > chance else 0.0
    pair.trust = trust if trust >= LEAST_TRUST else 0.0


@inner
def count_votes(answers: AnyArray, matchers: AnyArray, pairs: AnyArray) -> None:
    """Each answer's votes, and the trust that it has alone, with its best partner and with the next best."""
    for number in range(len(answers)):
        answer, matcher = answers[number], matchers[number]
        sure_rate = min(matcher.sure_now, matcher.sure_usually)
        # With no mate and a heavy tail, a leader stands out some three times as often as a runner-up.
        by_chance = 2 * SURE_BY_CHANCE + 3 * matcher.runner_up_sure
        solo = 1 - by_chance / sure_rate if answer.sure and sure_rate else 0.0
        answer.solo = solo if solo >= LEAST_TRUST else 0.0
        answer.votes, answer.partner, answer.backing, answer.second_backing = 0, -1, 0.0, 0.0
        for other in range(len(answers)):
            if answer.leader and answers[other].trusted and answers[other].leader == answer.leader:
                answer.votes += 1
                trust = pairs[min(number, other), max(number, other)].trust
                answer.second_backing = max(answer.second_backing, min(trust, answer.backing))
                if trust > answer.backing:
                    answer.partner, answer.backing = other, trust


@inner
def _trust_without(answer: Record, judged: int) -> float:
    return float(max(answer.solo, answer.second_backing if answer.partner == judged else answer.backing))


@inner
def _kinship(pair: Record, trusted: bool) -> float:
    """A matcher that has been sharing a witness's mistakes should find its leader, mate or not.

    One that has failed is held to any overlap that it had, or it might have no way to show its recovery.
    """
    kinship = min(pair.overlap / KINDRED_OVERLAP, 1.0) if pair.compared >= NOW else 0.0
    return float(kinship) if kinship >= LEAST_TRUST * (1.0 if trusted else 0.5) else 0.0


@inner
def best_claim(answers: AnyArray, pairs: AnyArray, judged: int) -> tuple[int, int, float]:
    """The witness whose leader the matchers other than `judged` back best, with their number and the trust.

    The witness is -1 if there is no such leader, or if it is someone who has only just probed.
    """
    own = answers[judged]
    witness, most, best = -1, 0, 0.0
    for number in range(len(answers)):
        answer = answers[number]
        if number != judged and answer.trusted and answer.leader:
            trust = _trust_without(answer, judged)
            votes = answer.votes - (own.trusted and own.leader == answer.leader)
            if votes > 1:
                trust = max(trust, _kinship(pairs[min(number, judged), max(number, judged)], own.trusted))
            if trust and (votes > most or (votes == most and trust > best)):
                witness, most, best = number, votes, trust
    if witness >= 0:
        for number in range(len(answers)):
            answer = answers[number]
            if answer.repeats and answer.trusted and answer.leader == answers[witness].leader:
                return -1, 0, 0.0
    return witness, most, best


@inner
def is_beyond_doubt(answers: AnyArray, witness: int, judged: int) -> bool:
    """Whether the witness's leader is good enough to stand in for a label, where every error is a bias."""
    trust = _trust_without(answers[witness], judged)
    backed = anyone_sure = False
    for number in range(len(answers)):
        answer = answers[number]
        if number != judged and answer.trusted and answer.sure:
            backed |= answer.leader == answers[witness].leader
            anyone_sure = True
    if backed or not answers[witness].measured:
        return trust >= 0.8
    return trust >= 0.99 and not anyone_sure


@inner
def is_repeat(answers: AnyArray) -> bool:
    """Whether most of the best-backed leaders were leaders a moment ago: one person, trying again."""
    most = backed = repeating = 0
    for number in range(len(answers)):
        answer = answers[number]
        if answer.trusted and answer.leader and answer.votes >= most:
            if answer.votes > most:
                most, backed, repeating = answer.votes, 0, 0
            backed += 1
            repeating += answer.repeats
    return 2 * repeating > backed
