"""Finds the gallery entries that attract probes of other people, in a table of fixed size.

An entry collects its height, up to a cap, from every top list that it is on without winning. Its discount is
the log of what it has collected over what an average entry would have. In an exponential tail that is just
the height by which its scores run high.
"""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from streamfuse.plugin import Array, Bools, Evidence, Floats, State
from streamfuse_builtin.adaptive.curve import CLEAR, TAIL, kernel

WAYS = 8  # an entry has one of this many places, and a newcomer takes that of the least attractive
PRIOR = 5.0  # added to both what was collected and what was expected
LARGEST_BONUS = 0.5
NEGLIGIBLE = 0.03
# Figures fade over this many probes for each entry in the table, or the least, whichever is more.
MEMORY_PER_ENTRY, LEAST_MEMORY = 10, 2000
IDLE_PER_ENTRY, LEAST_IDLE = 1, 200

BY_ENTRY = ("entries", "wins", "exposure", "idle", "attraction")
AXES = {
    "attraction": (None, "matcher"),
    "overlap": ("matcher", "matcher"),
    "together": ("matcher", "matcher"),
}


def start(matchers: int, entries: int) -> State:
    size = -(-entries // WAYS) * WAYS
    return {
        "entries": np.zeros(size, np.uint32),
        "wins": np.zeros(size, np.float32),
        "exposure": np.zeros(size, np.float32),  # the weight of the probes since it came; 0 until a step
        "idle": np.zeros(size, np.float32),  # probes since it was last on a list, as of the last step
        "attraction": np.zeros((size, matchers), np.float32),
        "overlap": np.zeros((matchers, matchers)),  # of two top lists beyond chance, summed over probes
        "together": np.zeros((matchers, matchers)),  # probes in that sum
        "unsettled": np.zeros(2),  # probes since the last step, and their weight
        "settled": 0.0,  # the weight of earlier ones
    }


@register_jitable
def short(keys: Array) -> Array:
    """Half of each 64-bit id, which is plenty for tables of this size. 0 stays 0."""
    return np.asarray((keys >> np.uint64(32)).astype(np.uint32) | (keys != 0))


def observe(evidence: Evidence, own_scales: Floats, state: State) -> Floats:
    """Returns each probe's weight."""
    return _collect(
        short(evidence.top_ids),
        np.array(evidence.top_scores),
        own_scales,
        evidence.counted,
        np.where(evidence.dense, TAIL / np.maximum(evidence.count, 1), 0.0),
        short(evidence.winner),
        *(state[field] for field in (*BY_ENTRY, "overlap", "together", "unsettled")),
    )


def credit(ids: Array, amounts: Floats, state: State) -> None:
    """Add ids x matchers to what these entries have collected."""
    known = np.flatnonzero(state["entries"])
    places = places_of(index_of(state["entries"][known]), ids[None])[0].astype(np.int64) - 2
    np.add.at(state["attraction"], known[places[places >= 0]], amounts[places >= 0])
    np.maximum(state["attraction"], 0, out=state["attraction"])


def forget(ids: Array, state: State) -> None:
    gone = np.isin(state["entries"], ids)
    for field in BY_ENTRY:
        state[field][gone] = 0


def learn(state: State, live: Bools) -> tuple[Array, Array]:
    """The entries worth a discount, and matchers x entries discounts. It also ages the table."""
    known = np.flatnonzero(state["entries"])
    collected, exposure = state["attraction"][known].astype(float), state["exposure"][known].astype(float)
    probes, weight = state["unsettled"]
    # A newcomer may have been enrolled just now, or have gone unseen until now. Allow for a little of that.
    usual = collected[:, live].sum() / max(live.sum() * (exposure + weight).sum(), 1e-9)
    exposure[exposure == 0] = min(state["settled"], PRIOR / max(usual, 1e-9))
    exposure += weight
    expected = exposure[:, None] * collected.sum(axis=0) / max(exposure.sum(), 1e-9)
    # A crowded table holds the most attractive of a larger gallery, and its least are still above average.
    bonus = LARGEST_BONUS if len(known) < len(state["entries"]) * 3 / 4 else 0.0
    discounts = np.maximum(np.log((collected + PRIOR) / (expected + PRIOR)), -bonus)
    kept = (np.abs(discounts) > NEGLIGIBLE).any(axis=1)
    learned = state["entries"][known[kept]], discounts[kept].T.astype(np.float16)

    fading = np.exp(-probes / max(MEMORY_PER_ENTRY * len(known), LEAST_MEMORY))
    state["exposure"][known] = exposure
    for field in ("wins", "exposure", "attraction"):
        state[field] *= np.float32(fading)
    for field in ("overlap", "together"):
        state[field] *= np.exp(-probes / LEAST_MEMORY)
    state["settled"], state["unsettled"][:] = float((state["settled"] + weight) * fading), 0
    # An entry that has missed dozens of its usual turns on a list has probably left the gallery.
    gone = known[state["idle"][known] > max(IDLE_PER_ENTRY * len(known), LEAST_IDLE)]
    state["idle"][known] += probes
    for field in BY_ENTRY:
        state[field][gone] = 0
    return learned


@kernel
def index_of(entries: Array) -> Array:
    """A hash table for `places_of`. A bucket holds an id and its place."""
    size = 4
    while size < 4 * len(entries):
        size *= 2
    table = np.zeros((size, 2), np.uint32)
    for place in range(len(entries)):
        bucket = (entries[place] >> 1) & (size - 1)
        while table[bucket, 0]:
            bucket = (bucket + 1) & (size - 1)
        table[bucket, 0], table[bucket, 1] = entries[place], place + 2
    return table


@kernel
def places_of(table: Array, ids: Array) -> Array:
    """2 more than each id's place among the entries; 0 if it is not there, and 1 for the id 0."""
    places, mask = np.empty(ids.shape, np.uint32), len(table) - 1
    for probe in range(len(ids)):
        for cell in range(ids.shape[1]):
            wanted = ids[probe, cell]
            bucket = (wanted >> 1) & mask
            while (table[bucket, 0] != wanted) & (table[bucket, 0] != 0):
                bucket = (bucket + 1) & mask
            places[probe, cell] = table[bucket, 1] if wanted else 1
    return places


@kernel
def places_of_keys(table: Array, keys: Array) -> Array:
    return places_of(table, short(keys))


@kernel
def _collect(
    ids: Array,
    scores: Floats,
    scales: Floats,
    counted: Bools,
    chance: Floats,
    winners: Array,
    entries: Array,
    wins: Array,
    exposure: Array,
    idle: Array,
    attraction: Array,
    overlap: Floats,
    together: Floats,
    unsettled: Floats,
) -> Floats:
    matchers, buckets = counted.shape[1], np.uint64(len(entries) // WAYS)

    def place_of(entry: int) -> Any:
        first: Any = np.int64((np.uint64(entry) * buckets) >> np.uint64(32)) * WAYS
        found = -1
        for way in range(WAYS):
            found = first + way if entries[first + way] == entry else found
        if found < 0:
            least = np.inf
            for place in range(first, first + WAYS):
                held = attraction[place].sum() + wins[place] if entries[place] else -1.0
                if held < least:
                    found, least = place, held
            entries[found], wins[found], exposure[found], attraction[found] = entry, 0, 0, 0
        idle[found] = 0
        return found

    weights = np.zeros(len(ids))
    listers, visited = np.zeros(len(entries), np.uint64), np.empty(matchers * TAIL, np.int64)
    shared = np.empty(matchers)
    for probe in range(len(ids)):
        unsettled[0] += 1
        if not winners[probe]:
            continue
        # Someone who makes many probes would make hubs of their own look-alikes, so repeats count for less.
        place = place_of(winners[probe])
        wins[place] += 1
        weights[probe] = weight = 1 / wins[place]
        unsettled[1] += weight
        seen = 0
        for matcher in range(matchers):
            if not counted[probe, matcher]:
                continue
            size = TAIL
            while not ids[probe, matcher, size - 1]:
                size -= 1
            last, shared[:] = scores[probe, matcher, size - 1], 0
            slope = 1 / scales[probe, matcher] if scales[probe, matcher] > 0 else 0.0
            for rank in range(size):
                visited[seen] = place = place_of(ids[probe, matcher, rank])
                seen += 1
                if ids[probe, matcher, rank] != winners[probe]:
                    height = (scores[probe, matcher, rank] - last) * slope
                    attraction[place, matcher] += weight * min(height, CLEAR)
                for other in range(matcher):
                    shared[other] += (listers[place] >> np.uint64(other)) & np.uint64(1)
                listers[place] |= np.uint64(1) << np.uint64(matcher)
            for other in range(matcher):
                luck = max(chance[probe, matcher], chance[probe, other])
                if counted[probe, other] and size > 1 and luck < 0.9:
                    beyond = (shared[other] / size - luck) / (1 - luck)
                    for pair in ((matcher, other), (other, matcher)):
                        overlap[pair] += beyond
                        together[pair] += 1
        for place in visited[:seen]:
            listers[place] = 0
    return weights
