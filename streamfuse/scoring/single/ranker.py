"""Fuses the probe that a reader holds, and decides on it."""

import math
from dataclasses import fields
from functools import partial
from typing import Any

import numpy as np

from streamfuse.arrays import frozen
from streamfuse.batch.probe import Probe
from streamfuse.plugin import AdditiveFuser, Ballot, Evidence, Rows
from streamfuse.plugin.evidence import BEST_CONTENDERS, EVIDENCE_DEPTH
from streamfuse.scoring.comparisons import ballot_log_survival, ballot_ranks
from streamfuse.scoring.contenders import places_wanted
from streamfuse.scoring.context import no_context
from streamfuse.scoring.decision import thresholds
from streamfuse.scoring.kernels.order import Best, Candidates
from streamfuse.scoring.kernels.single_rank import Noted, Votes, choose_best, fill_ballot, note
from streamfuse.scoring.kernels.single_read import Grid
from streamfuse.scoring.plan import Plan
from streamfuse.scoring.single.reader import ProbeReader


class ProbeRanker:
    """`evidence` is the latest probe's. It has only what a quarantine, a match or a probability rests on."""

    def __init__(self, plan: Plan, reader: ProbeReader) -> None:
        self.plan, self.reader = plan, reader
        fuser, size, places = plan.fuser, len(plan.matchers), places_wanted(plan)
        self._additive, self._depth = isinstance(fuser, AdditiveFuser), fuser.depth
        self._fuse = fuser.terms if isinstance(fuser, AdditiveFuser) else lambda own: fuser.fuse(own)[None]
        self._best = Best(np.empty((1, places), np.int32), np.empty((1, places)), np.empty(1, bool))
        self._noted = Noted(
            status=np.zeros((1, size), np.int8),
            count=np.zeros((1, size), np.int64),
            min_id=np.zeros((1, size), np.uint64),
            top_scores=np.zeros((1, size, EVIDENCE_DEPTH)),
            top_ids=np.zeros((1, size, EVIDENCE_DEPTH), np.uint64),
            lacks=np.zeros((1, size, size), bool),
        )
        known: dict[str, Any] = {
            **dict.fromkeys(field.name for field in fields(Evidence)),
            **self._noted._asdict(),
            **{name: np.zeros(1, np.int64) for name in ("sequence", "segment")},
            **{name: np.zeros(1, np.uint64) for name in ("truth", "winner")},
            "unenrolled": np.zeros(1, bool),
            "matchers": plan.names,
            "shadow": np.array([own.shadow for own in plan.matchers]),
            "quarantined": np.zeros((1, size), bool),
            "dense": reader.matchers["columns"][None] > 0,
            "invalid": reader.invalid,
            "min": reader.found.low[None],
            "winner_score": self._best.scores[:, 0],
            "contender_fused": self._best.scores[:, :BEST_CONTENDERS],
        }
        self.evidence, self._out = Evidence(**known), np.zeros(size, bool)
        self._grid: Grid | None = None

    def leave_out(self, quarantined: frozenset[str]) -> None:
        self.evidence.quarantined[0] = [name in quarantined for name in self.plan.names]
        self._out[:] = self.evidence.quarantined[0] | self.evidence.shadow

    def rank(self, probe: Probe, label: int) -> tuple[list[str], list[float]] | None:
        """The best candidates and their scores. None if others could beat them, or a method is at fault."""
        reader, keys, best = self.reader, self.reader.lists.keys, self._best
        if self._grid is not reader.grid:
            self._make_room()
        self.evidence.truth[0], self.evidence.unenrolled[0] = keys[label], probe.truth is False
        note(
            reader.matchers,
            reader.grid,
            keys,
            self._additive,
            self._depth,
            self._noted,
            self._votes,
            probe.lengths,
        )
        for normalize, raw, rows, results in self._normalizing:
            results[:] = normalize(raw, rows)
        if self._normalizing and not fill_ballot(*self._filling):
            return None
        terms = frozen(np.ascontiguousarray(self._fuse(Ballot(*self._ballot)), np.float64))
        if (size := choose_best(terms, *self._choosing)) < 0:
            return None
        ids = self._names[:size].decode().split("\0", self.plan.top)[:-1]
        self.evidence.winner[0] = self._votes.keys[0, best.cells[0, 0]]
        return ids, best.scores[0].tolist()[: len(ids)]

    def decide(self) -> tuple[bool | None, float | None]:
        """The match and the probability of the probe that was just ranked."""
        plan, evidence, match = self.plan, self.evidence, None
        chances = plan.fuser.probabilities(evidence)
        chance = math.nan if chances is None or not evidence.winner[0] else float(chances[0])
        if plan.decides and not math.isnan(lowest := thresholds(plan, evidence, self._votes.counted)[0]):
            match = bool(evidence.winner_score[0] >= lowest)
        return match, None if math.isnan(chance) else chance

    def _make_room(self) -> None:
        """Sets out the arguments of each step, since only the contents of their arrays change."""
        plan, reader, fuser = self.plan, self.reader, self.plan.fuser
        refs, raw, size = reader.grid.refs, reader.grid.raw, len(plan.matchers)
        self._votes = votes = Votes(
            out=self._out,
            weights=np.array([own.weight for own in plan.matchers], np.float64),
            counted=np.empty((1, size), bool),
            voting=np.empty(size, bool),
            **{name: np.empty(size) for name in ("voting_weights", "counts", "high", "cuts")},
            keys=np.empty(refs.shape, np.uint64),
            listed=np.empty(raw.shape, bool),
        )
        rows, listed = [self._rows(number) for number in range(size)], frozen(votes.listed)
        results, scores = np.empty(raw.shape), raw if fuser.normalizes else np.empty(raw.shape)
        normalizers = (own.normalizer.normalize for own in plan.matchers)
        self._normalizing = (
            [] if fuser.normalizes else list(zip(normalizers, frozen(raw), rows, results, strict=True))
        )
        self._filling = (reader.matchers, votes.voting, results, raw, votes.listed, scores)
        self._ballot: tuple[Any, ...] = (
            *(plan.names, frozen(scores), listed),
            *(frozen(own[:, None, None]) for own in (votes.voting, votes.voting_weights)),
            *(rows, votes.keys.view),
            partial(ballot_ranks, plan, raw, listed, reader.whole),
            partial(ballot_log_survival, plan, raw, listed, rows),
        )
        penalty = float(fuser.penalty) if isinstance(fuser, AdditiveFuser) and fuser.normalizes else 0.0
        low, high, cuts = (own[:, None] for own in (reader.found.low, votes.high, votes.cuts))
        candidates = Candidates(
            refs, raw, listed, low, high, cuts, penalty, votes.weights, reader.text, reader.earliest
        )
        self._names, shape = bytearray(len(reader.text.data) + refs.size), (2, refs.size)
        scratch = (np.empty(shape, bool), np.empty(shape), self._best, np.frombuffer(self._names, np.uint8))
        self._choosing = (self._additive, candidates, votes.counted, *scratch)
        self._grid = reader.grid

    def _rows(self, number: int) -> Rows:
        found, own = self.reader.found, slice(number, number + 1)
        top = found.top[own, : self.plan.depths[number]]
        return Rows(
            count=self._votes.counts[own],
            mean=found.mean[own],
            std=found.std[own],
            low=found.low[own],
            high=self._votes.high[own],
            top=top.view,
            context=no_context(self.plan.context_columns, 1),
            ids=partial(np.full, self.reader.grid.refs.shape, None),  # monotonic normalizers ignore them
        )
