"""Picks the few candidates of each probe that a learner gets to see."""

from streamfuse.arrays import Bools, Floats, Keys, Refs
from streamfuse.scoring.kernels.compiled import kernel
from streamfuse.scoring.kernels.ids import NO_REF


@kernel
def pick_contenders(
    best: Refs, leaders: Keys, counted: Bools, keys: Keys, raw: Floats, ids: Keys, scores: Floats
) -> None:
    """The cells in `best`, then probes x ranks x matchers `leaders`, without repeats, while there is room."""
    for probe in range(len(ids)):
        found, own, taken = ids[probe], keys[probe], 0
        for place in range(best.shape[1] + leaders[probe].size):
            cell = int(NO_REF)
            if place < best.shape[1]:
                cell = best[probe, place]
            else:
                rank, matcher = divmod(place - best.shape[1], leaders.shape[2])
                wanted, repeats = leaders[probe, rank, matcher], 0
                for other in range(len(found)):
                    repeats += found[other] == wanted
                for other in range(len(own) if counted[probe, matcher] and not repeats else 0):
                    cell = max(cell, other if own[other] == wanted else NO_REF)
            if cell != NO_REF:
                found[taken] = own[cell]
                for matcher in range(len(raw)):
                    scores[probe, matcher, taken] = raw[matcher, probe, cell]
                if (taken := taken + 1) == len(found):
                    break
