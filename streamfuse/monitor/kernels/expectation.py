"""Learns where a healthy matcher ranks the others' favourite, and how surprising each outcome is.

A rank falls in one of four bands. A table counts them by how clear the favourite was, on this probe and
lately in its segment. So a new mix of traffic moves to other cells of the table, and does not look like a
fault. The table is the whole stream's: a segment adds only how strong the matcher is there.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from streamfuse.arrays import Floats
from streamfuse.scoring.kernels.compiled import inner

BAND_ENDS = (1, 4, 19)
MISSED = len(BAND_ENDS)
MARGINS = (0.5, 1.25, 2.5)
CLARITY_LEVELS, CLARITY_STEP = 30, 0.08  # on a log scale
LABEL_CELL = (len(MARGINS) + 1) * CLARITY_LEVELS
LATE_LABEL_CELL = LABEL_CELL + 1

# In probes: how far back the counts go, and what a guess is worth beside them.
MEMORY, PRIOR = 200.0, 40.0
# A matcher is held to this share of what the table expects, and always to this share of the reference.
TOLERANCE, LEAST_REACH = 0.96, 0.4


class Expectation(NamedTuple):
    ranks: Floats  # matchers x cells x bands
    chance: Floats  # matchers x bands: where it ranks an earlier probe's favourite
    found: Floats  # segments x matchers: favourites found beyond chance
    expected: Floats  # and how many the table expected


class Trial(NamedTuple):
    cell: int
    band: int
    length: int  # of the matcher's list
    gallery: float
    trust: float  # that the favourite is the mate
    pace: float  # how much to learn from it, from 0 to 1


def start_expectation(matchers: int) -> dict[str, Any]:
    return {
        "ranks": np.zeros((matchers, LATE_LABEL_CELL + 1, MISSED + 1)),
        "chance": np.zeros((matchers, MISSED + 1)),
        **{name: np.zeros((1, matchers)) for name in ("found", "expected")},
    }


@inner
def band_of(rank: int, gallery: float) -> int:
    for band in range(MISSED):
        if 0 < rank <= BAND_ENDS[band] and 2 * rank <= gallery:
            return band
    return MISSED


@inner
def clarity_level(clarity: float) -> int:
    return min(int(math.log(max(clarity, 1.0)) / CLARITY_STEP), CLARITY_LEVELS - 1)


@inner
def cell_of(clarity: float, margin: float) -> int:
    cell = (len(MARGINS) + 1) * clarity_level(clarity)
    for edge in MARGINS:
        cell += margin >= edge
    return cell


@inner
def total_of(counts: Floats) -> float:
    return float(counts[0] + counts[1] + counts[2] + counts[MISSED])


@inner
def count_band(counts: Floats, band: int, weight: float) -> None:
    counts[band] += weight
    kept = MEMORY / max(total_of(counts), MEMORY)
    for other in range(MISSED + 1):
        counts[other] *= kept


@inner
def surprise(known: Expectation, at: tuple[int, int], trial: Trial, weakest: float) -> float:
    """The log of how much likelier the band is by chance than from a healthy matcher. Then it learns.

    The reference, which stands in until the table has filled, finds a mate in each band that it gets to with
    probability `weakest`. Shares are kept as their excess over chance.
    """
    counts, luck = known.ranks[at[1], trial.cell], known.chance[at[1]]
    # The reference holds back a table that is worse than it, but not one that is better.
    better = counts[MISSED] < total_of(counts) * (1 - trial.trust * (1 - (1 - weakest) ** MISSED))
    worth = 2.0 if better else 2 + PRIOR * trial.trust
    trials, draws = total_of(counts) + worth, total_of(luck) + PRIOR
    reached, unfound = 0.0, 1.0
    chance = learned = least = own_chance = own_learned = own_least = 0.0
    for band in range(MISSED + 1):
        end = (
            min(BAND_ENDS[band], max(trial.length, 1), trial.gallery // 2) if band < MISSED else trial.gallery
        )
        chance = (end - reached) / trial.gallery
        if trial.cell != LATE_LABEL_CELL:
            chance = (luck[band] + PRIOR * chance) / draws
        reference = unfound * (weakest * (end > reached) if band < MISSED else 1.0)
        reached, unfound = end, unfound - reference
        least = min(trial.trust, LEAST_REACH) * (reference - chance)
        learned = (counts[band] + worth * (chance + trial.trust * (reference - chance))) / trials - chance
        if band == trial.band:
            own_chance, own_learned, own_least = max(chance, 1e-6), learned, least
    count_band(counts, trial.band, trial.pace)

    # The loop ended on the misses, of which a useful matcher has fewer than chance. An excess within two
    # standard errors is noise.
    weight = max(1 - 4 * chance * (1 - chance) / trials / learned**2, 0.0) if learned < 0 else 0.0
    strength = min(max((known.found[at] + PRIOR) / (known.expected[at] + PRIOR), LEAST_REACH), 1.0)
    if weight:
        known.found[at] += trial.pace * (chance - (trial.band == MISSED) - known.found[at] / MEMORY)
        known.expected[at] -= trial.pace * (weight * learned + known.expected[at] / MEMORY)
    weight *= strength * TOLERANCE
    excess = weight * own_learned if weight * learned < least else own_least
    # However good the matcher, no single probe is strong evidence, and least of all one that it found.
    return -math.log(max(1 + excess / own_chance, 0.08 if trial.band == MISSED else 0.5))
