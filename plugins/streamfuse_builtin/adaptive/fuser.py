from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from streamfuse.plugin import (
    AdditiveFuser,
    Array,
    Ballot,
    Bools,
    Evidence,
    Floats,
    Labels,
    Learner,
    RunningStatistics,
    State,
)
from streamfuse_builtin.adaptive import hubs, memory, quality
from streamfuse_builtin.adaptive.calibration import Calibration, chance, clues, least_searches, similar
from streamfuse_builtin.adaptive.curve import TAIL, Learned, Tails, apply_curve, heights_of, terms_of
from streamfuse_builtin.adaptive.records import Records

Slope = Annotated[float, Field(ge=0, le=1e6)]


class Curve(BaseModel):
    """What has been learned of one matcher."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    scale: float | None = Field(None, gt=0)  # that its tail usually has
    origin: float | None = None  # where its tail usually begins
    slopes: tuple[Slope, Slope, Slope, Slope] = (1.0, 1.0, 0.0, 0.0)
    gains: tuple[tuple[float, Annotated[float, Field(gt=0, le=1e3)]], ...] = ()  # by capture quality


class Adaptive(AdditiveFuser, Learner):
    """Learns from the stream what each matcher is worth, and how far an answer can be trusted.

    Each score becomes a height above its row's 20th best, as in `surprisal`, less a discount for a gallery
    entry that attracts every probe. f = the sum over matchers of a rising curve of that height. Without
    labels, a matcher's curve is steeper the more often it leads with the winner, and flatter the more its
    lists repeat another's. Labels, on the probe or late, refit the curves, and give `probability` and the
    threshold for `fpir`. A probe is always answered before anything is learned from it.
    """

    name = "adaptive"
    weighted = False
    monotonic = True
    normalizes = True
    axes = memory.AXES
    adjustable = ("fpir",)
    optional_context = True

    entries: int = Field(16_384, ge=8, le=2**22, description="gallery entries whose attraction is tracked")
    recent: int = Field(4096, ge=256, le=2**20, description="latest probes that a late label can still teach")
    labels: int = Field(3072, ge=256, le=2**20, description="labelled probes that are kept")
    fpir: float | None = Field(None, gt=0, lt=1, description="the same as the setting of that name")

    curves: dict[str, Curve] = Field({}, description="learned: each matcher's usual tail, and its slopes")
    hubs: Array | None = Field(None, description="learned: hashes of the entries that have discounts")
    discounts: dict[str, Array] = Field({}, description="learned: each matcher's, in the order of `hubs`")
    calibrations: tuple[Calibration, ...] = Field((), description="learned: for each set of matchers")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.fpir is not None and least_searches(self.fpir) > self.labels:
            least = least_searches(self.fpir)
            raise ValueError(
                f"an FPIR of {self.fpir:g} rests on {least:,} labels: use adaptive:labels={least}"
            )
        shape = (0,) if self.hubs is None else self.hubs.shape
        if len(shape) != 1 or any(
            own.shape != shape or not np.isfinite(own).all() for own in self.discounts.values()
        ):
            raise ValueError("each matcher needs one finite discount for each of the hubs")
        return self

    @property
    def context_columns(self) -> tuple[str, ...]:
        return (quality.COLUMN,)

    @property
    def depth(self) -> int:
        return TAIL

    @property
    def penalty(self) -> float:
        return 100.0  # more than terms differ below their tails

    def terms(self, ballot: Ballot) -> Floats:
        top, low = np.array([own.top for own in ballot.rows]), np.array([own.min for own in ballot.rows])
        places, learned = hubs.places_of_keys(self._index, ballot.keys), self._learned(ballot.matchers)
        gains = self._gains(ballot.matchers)
        if not any(gains) or (given := ballot.context.get(quality.COLUMN)) is None:
            return terms_of(ballot.scores, top, low[:, :, 0], places, learned)
        tails, terms = heights_of(ballot.scores, top, low[:, :, 0], places, learned)
        quality.apply_gains(terms, gains, quality.as_numbers(given[:, :, 0]))
        for own, knots, slopes in zip(terms, Tails(*tails).knot.T, learned.slopes, strict=True):
            apply_curve(own, knots.copy(), slopes)
        return np.where(np.isnan(low), 0.0, terms)

    def fpir_thresholds(self, evidence: Evidence, counted: Bools) -> Floats:
        found = np.full(len(counted), np.nan)
        for probes, calibration in self._calibrations(evidence, counted):
            found[probes] = calibration.threshold
        return found

    def probabilities(self, evidence: Evidence) -> Floats | None:
        if not self.calibrations:
            return None
        found = np.full(len(evidence.winner), np.nan)
        for probes, calibration in self._calibrations(evidence, evidence.counted):
            if calibration.log_odds:
                terms = clues(evidence.contender_fused[probes]) * calibration.log_odds
                found[probes] = chance(terms.cumsum(axis=1)[:, -1])
        return found

    def start(self, matchers: tuple[str, ...]) -> State:
        return memory.start(len(matchers), self.entries, self.recent + self.labels)

    def observe(self, evidence: Evidence, state: State) -> None:
        by_probe = (evidence.contender_scores, evidence.top_scores, evidence.min)
        scores, top, low = (own.swapaxes(0, 1).copy() for own in by_probe)
        scores.flags.writeable = False  # as in a ballot, so that one compiled kernel serves both
        places, learned = (
            hubs.places_of_keys(self._index, evidence.contender_ids),
            self._learned(evidence.matchers),
        )
        tails, heights = heights_of(scores, top, low, places, learned)
        given = quality.as_numbers(evidence.context[quality.COLUMN])
        quality.apply_gains(heights, self._gains(evidence.matchers), given.T)
        memory.observe(evidence, Tails(*tails), heights, given, Records(state, self.recent))

    def relabel(self, labels: Labels, state: State) -> None:
        Records(state, self.recent).relabel(labels.sequence, hubs.short(labels.truth), labels.unenrolled)

    def learn(self, matchers: tuple[str, ...], state: State, statistics: RunningStatistics) -> Self:
        return self.updated(**memory.learn(matchers, Records(state, self.recent), self.fpir))

    def forget(self, ids: Array, state: State) -> None:
        hubs.forget(short := hubs.short(ids), state)
        for field in ("ids", "truth"):  # a probe that loses its winner or its mate teaches no more
            state[field][np.isin(state[field], short)] = 0

    def without(self, ids: Array) -> Self:
        if self.hubs is None or (kept := ~np.isin(self.hubs, hubs.short(ids))).all():
            return self
        return self.updated(
            hubs=self.hubs[kept], discounts={name: own[kept] for name, own in self.discounts.items()}
        )

    def report(self, matchers: tuple[str, ...], state: State) -> dict[str, Any]:
        return memory.report(matchers, state)

    @cached_property
    def _index(self) -> Array:
        return hubs.index_of(np.array(() if self.hubs is None else self.hubs, np.uint32))

    @cached_property
    def _by_matchers(self) -> dict[tuple[str, ...], Learned]:
        return {}

    def _gains(self, matchers: tuple[str, ...]) -> list[quality.Gains]:
        return [self.curves.get(name, _PLAIN).gains for name in matchers]

    def _learned(self, matchers: tuple[str, ...]) -> Learned:
        if matchers not in self._by_matchers:
            curves = [self.curves.get(name, _PLAIN) for name in matchers]
            # By place: for an unknown entry, for the best of all entries, and then for the hubs.
            discounts = np.zeros((len(matchers), 2 + (0 if self.hubs is None else len(self.hubs))))
            for name, own in zip(matchers, discounts, strict=True):
                if name in self.discounts:
                    own[1], own[2:] = self.discounts[name].min(initial=0), self.discounts[name]
            usual = np.array([(own.scale, own.origin) for own in curves], float)
            self._by_matchers[matchers] = Learned(usual, np.array([own.slopes for own in curves]), discounts)
        return self._by_matchers[matchers]

    def _calibrations(self, evidence: Evidence, counted: Bools) -> Iterator[tuple[Bools, Calibration]]:
        """Each with the probes that it is for. The first that suits a probe is taken."""
        if not self.calibrations:
            return
        bits = {name: 1 << place for place, name in enumerate(evidence.matchers)}
        sets = (counted * np.array(list(bits.values()), np.uint64)).sum(axis=1, dtype=np.uint64)
        present, left = set(np.unique(sets).tolist()), np.ones(len(sets), bool)
        for own in self.calibrations:
            if (wanted := sum(bits.get(name, 2**64) for name in own.matchers)) in present:
                probes = left & (sets == np.uint64(wanted)) & similar(evidence.gallery, own.gallery)
                left &= ~probes
                yield probes, own


_PLAIN = Curve.model_construct()
