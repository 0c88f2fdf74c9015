"""The input checks that remember the stream. Each refuses at a probe that batches cannot change."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from itertools import combinations
from typing import ClassVar

import numpy as np
import pyarrow as pa

from streamfuse.arrays import AnyArray, Bools, Ints, Keys
from streamfuse.batch.validate import probe_columns
from streamfuse.errors import InputError
from streamfuse.monitor.statistics import Statistic
from streamfuse.plugin import Evidence, State
from streamfuse.plugin.observer import Axes
from streamfuse.scoring.block import read_blocks
from streamfuse.scoring.checks.clues import Clues, find_clues
from streamfuse.scoring.checks.codes import how_to_settle
from streamfuse.scoring.checks.direction import how_to_declare
from streamfuse.scoring.checks.spelling import Mates, as_spelled, never_meet
from streamfuse.scoring.checks.top import DEPTH
from streamfuse.scoring.columns import admitted, open_columns
from streamfuse.scoring.context import require_context
from streamfuse.scoring.kernels.ids import id_keys
from streamfuse.scoring.kernels.spelling import INITIAL, KIND, LENGTH
from streamfuse.scoring.plan import Plan

log = logging.getLogger(__name__)

Names = tuple[str, ...]

# The lead of the probes that look like distances, or of those that do not, which settles a direction.
DECISIVE = 10

# Probes whose ids are kept, to tell later that a gallery holds two spellings on purpose.
REMEMBERED = 512

# Ids from one gallery share a form sooner or later. If a facet has k values, n ids of each of two matchers
# avoid each other with a chance below 2^k / 4^n.
WINDOW, FEWEST_IDS, FEWEST_LEADERS = 64, 10, 32
FACETS = np.array([[KIND], [LENGTH], [INITIAL]], np.uint64)


class InputChecks(Statistic):
    name = "input"
    axes: ClassVar[Mapping[str, Axes]] = dict.fromkeys(
        ("signed", "coded", "rising", "mates_last", "first_ids", "forms"), ("matcher",)
    )

    def start(self, matchers: Names) -> State:
        size = len(matchers)
        return {
            "signed": np.zeros(size, np.int64),  # probes with a real negative distance
            "coded": np.zeros(size, np.int64),  # probes with a negative distance that was taken for a code
            "rising": np.zeros(size, np.int64),
            "mates_last": np.zeros(size, np.int64),
            "remembered": 0,
            "first_ids": np.zeros((size, REMEMBERED, DEPTH), np.uint32),
            # The forms, the number of ids and the leader of each of the latest probes, oldest first.
            "forms": np.zeros((size, 3, WINDOW - 1), np.uint64),
            "labelled": 0,
            "found_themselves": 0,
            "warned": False,
        }

    def observe(self, evidence: Evidence, state: State) -> None:
        check_clues(evidence.matchers, evidence.clues, len(evidence.sequence), state, ~evidence.shadow)


def checked(
    batches: Iterable[pa.RecordBatch], plan: Plan, mates: Mates | None = None
) -> Iterator[pa.RecordBatch]:
    """Each batch as scoring would read it, after the same checks. For commands that run no monitor."""
    state, mates = InputChecks().start(plan.names), as_spelled(mates, plan.ids)
    for given in batches:
        batch = admitted(given, plan)
        require_context(plan, batch.schema)
        if len(batch):
            columns = open_columns(batch, plan)
            scans = [block.scans for block in read_blocks(columns, DEPTH)]
            clues = find_clues(plan, columns, scans, probe_columns(batch), mates)
            check_clues(plan.names, clues, len(batch), state)
        yield batch


def check_clues(
    matchers: Names, clues: Clues, size: int, state: State, together: Bools | None = None
) -> None:
    """A stream can quarantine a reversed matcher, so there labels refuse only if all `together` are."""
    if "signed" in clues:
        _check_negative_distances(matchers, clues, state)
    _check_direction(matchers, clues, state, together)
    _check_spelling(clues, size, state)
    if "forms" in clues or state["forms"].any():
        _check_forms(matchers, clues, size, state)
    if "itself" in clues:
        _notice_own_ids(clues["itself"], state)


def _check_negative_distances(matchers: Names, clues: Clues, state: State) -> None:
    """A negative distance wins the search, so taking one for a code, or a code for one, must be certain."""
    is_lone, is_coded = ~np.isnan(clues["lone"]), ~np.isnan(clues["dropped"])
    signed, coded = state["signed"] + clues["signed"].cumsum(axis=0), state["coded"] + is_coded.cumsum(axis=0)
    for probe, number in np.argwhere((is_lone & (signed == 0)) | (is_coded & (signed > coded + 1))):
        lone = is_lone[probe, number]
        value = clues["lone" if lone else "dropped"][probe, number]
        why = (
            "is its only negative distance"
            if lone
            else "looks like a code, but it has real negative distances"
        )
        raise InputError(
            f"For probe {clues['probe_ids'][int(probe)].as_py()!r:.80}, {matchers[number]!r} gives "
            f"{value:.15g}, which {why}. {how_to_settle(value)}"
        )
    state["signed"], state["coded"] = signed[-1], coded[-1]


def _check_direction(matchers: Names, clues: Clues, state: State, together: Bools | None) -> None:
    if "rising" in clues:
        for number in np.flatnonzero(_decide(state["rising"], clues["rising"])):
            raise InputError(
                f"The lists of {matchers[number]!r} run from their lowest score to their highest, as "
                f"distances do. {how_to_declare(matchers[number])}"
            )
    if "mates_last" in clues:
        earlier, turned = state["mates_last"] >= DECISIVE, _decide(state["mates_last"], clues["mates_last"])
        for number in np.flatnonzero(turned & ~earlier) if together is None or turned[together].all() else ():
            raise InputError(
                f"{matchers[number]!r} gives most mates its lowest score. {how_to_declare(matchers[number])}"
            )


def _decide(leads: Ints, votes: AnyArray) -> Bools:
    """Adds to each matcher's lead until it is decisive either way. Returns where the votes for won."""
    for number in np.flatnonzero(np.abs(leads) < DECISIVE):
        running = leads[number] + votes[:, number].cumsum()
        decisive = running[np.abs(running) >= DECISIVE]
        leads[number] = decisive[0] if len(decisive) else running[-1]
    return leads >= DECISIVE


def _check_spelling(clues: Clues, size: int, state: State) -> None:
    """Two spellings are two candidates if one matcher has listed both before."""
    before, first_ids = state["remembered"], state["first_ids"]
    state["remembered"] = min(before + size, REMEMBERED)
    if before < REMEMBERED and "keys" in clues:
        first_ids[:, before : state["remembered"]] = clues["keys"][: REMEMBERED - before].transpose(1, 0, 2)
    for probe in np.flatnonzero(clues["twins"]) if "twins" in clues else ():
        for twins in clues["twins"][probe]:
            one, other = id_keys(pa.array([twins.one, twins.other])).astype(np.uint32)
            earlier = first_ids[:, : before + probe]
            if not ((earlier == one).any(axis=(1, 2)) & (earlier == other).any(axis=(1, 2))).any():
                raise twins.refusal()


def _check_forms(matchers: Names, clues: Clues, size: int, state: State) -> None:
    """Short lists may miss each other for long, so ids never meet only if they do not even look alike."""
    new = clues["forms"] if "forms" in clues else np.zeros((size, len(matchers), 3), np.uint64)
    recent = np.concatenate([state["forms"], new.transpose(1, 2, 0)], axis=2)
    state["forms"] = recent[:, :, size:].copy()
    forms, listed, leaders = recent.transpose(1, 0, 2)
    width = 1
    while width < WINDOW:
        forms, width = forms[:, width:] | forms[:, :-width], 2 * width
    apart = np.bitwise_and.reduce(np.where(forms, forms, ~forms)) & FACETS == 0
    for facet, probe in np.argwhere(apart) if apart.any() else ():
        window = slice(probe, probe + WINDOW)
        if FACETS[facet] == KIND:
            enough = listed[:, window].sum(axis=1) >= FEWEST_IDS
        else:
            enough = (np.diff(np.sort(leaders[:, window])) != 0).sum(axis=1) >= FEWEST_LEADERS
        for one, other in _apart(forms[:, probe] & FACETS[facet], enough & (new[probe, :, 0] != 0)):
            examples = clues["leaders"][int(probe)].as_py()
            raise never_meet(matchers[one], examples[one], matchers[other], examples[other])


def _apart(forms: Keys, enough: Bools) -> Iterator[tuple[int, int]]:
    """Pairs of matchers with no form in common, nor a third that has some of each's."""
    for one, other in combinations(np.flatnonzero(enough).tolist(), 2):
        if not ((forms & forms[one] != 0) & (forms & forms[other] != 0)).any():
            yield one, other


def _notice_own_ids(itself: AnyArray, state: State) -> None:
    labelled = state["labelled"] + (itself != 0).cumsum()
    found = state["found_themselves"] + (itself > 0).cumsum()
    state["labelled"], state["found_themselves"] = int(labelled[-1]), int(found[-1])
    if not state["warned"] and ((found >= 2) & (2 * found > labelled)).any():
        state["warned"] = True
        log.warning(
            "Most probes find themselves: the best candidate has the probe's own id, and is not its mate. "
            "Set exclude_self (--exclude-self) to leave that candidate out."
        )
