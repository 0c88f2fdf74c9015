"""Settings made concrete for a stream's matchers: checked methods, ready to send to a worker."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from streamfuse.arrays import Bools, Floats, Ints
from streamfuse.plugin import AlertRule, Fuser, Learner, Normalizer
from streamfuse.plugin.chain import chained, describe_normalizer, steps_of
from streamfuse.plugin.method import Method, describe

# Who is out of the fusion in each segment. None stands for every segment that is not named.
Quarantine = Mapping[str | None, frozenset[str]]


@dataclass(frozen=True)
class MatcherPlan:
    name: str
    shadow: bool
    quarantined: bool | None  # by hand
    normalizer: Normalizer
    wscore: Normalizer  # gives the top w-score, whichever normalizer feeds the fusion
    distance: bool
    weight: float
    declared: bool  # whether the direction was given, rather than assumed
    missing: float | str | None  # None recognizes the usual failure codes, and "none" has every score count
    threshold_without: float | None  # the least that the threshold may be where this matcher does not count

    @property
    def code(self) -> float | None:
        """The score that was said to mark a failed comparison."""
        return None if isinstance(self.missing, str) else self.missing

    @property
    def sign(self) -> float:
        return -1.0 if self.distance else 1.0

    @property
    def steps(self) -> dict[str, Normalizer]:
        return {f"normalizers.{self.name}.{n}": step for n, step in enumerate(steps_of(self.normalizer))}


@dataclass(frozen=True)
class Plan:
    """All that decides an answer. Any change is a new plan, with the next `version`."""

    matchers: tuple[MatcherPlan, ...]  # active or in shadow
    retired: tuple[str, ...]  # their scores are dropped
    fuser: Fuser
    top: int
    threshold: float | None
    cutoff: float | None
    quarantine: bool
    by: str | None
    ids: str | None
    exclude_self: bool
    rules: tuple[AlertRule, ...]
    # From `fit`, for each smaller set of matchers that may count. If any has one, the others have none.
    set_thresholds: Mapping[frozenset[str], float] = field(default_factory=dict)
    version: int = 0
    out: Quarantine = field(default_factory=lambda: {None: frozenset()})
    # Each learner as the settings gave it, by the key of its state. `learned` has it as it now stands.
    learners: Mapping[str, Learner] = field(default_factory=dict)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(matcher.name for matcher in self.matchers)

    @cached_property
    def active(self) -> tuple[str, ...]:
        """The matchers that answers wait for."""
        return tuple(matcher.name for matcher in self.matchers if not matcher.shadow)

    @cached_property
    def context_columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for own in self.methods.values() for name in own.context_columns))

    @cached_property
    def methods(self) -> dict[str, Method]:
        """Each by the key that its state has, if it keeps any."""
        return {
            **{key: step for matcher in self.matchers for key, step in matcher.steps.items()},
            "fusion": self.fuser,
            **{f"rules.{rule.name}": rule for rule in self.rules},
        }

    @cached_property
    def learning_steps(self) -> dict[str, tuple[int, int]]:
        """For each normalizer that learns, its matcher's place and its own in the chain."""
        return {
            key: (number, step)
            for number, matcher in enumerate(self.matchers)
            for step, key in enumerate(matcher.steps)
            if key in self.learners
        }

    @cached_property
    def depths(self) -> tuple[int | None, ...]:
        """How many of each matcher's best scores its methods need. None is all."""
        least, own = (
            self.fuser.depth if self.fuser.normalizes else 0,
            (m.normalizer.depth for m in self.matchers),
        )
        return tuple(None if depth is None else max(depth, least) for depth in own)

    @property
    def fpir(self) -> float | None:
        """The share of searches without a mate that the fuser's own thresholds let match."""
        return getattr(self.fuser, "fpir", None) if self.threshold is None else None

    @cached_property
    def decides(self) -> bool:
        """Whether results say match or no match, now or once enough has been learned."""
        return self.threshold is not None or self.fpir is not None

    @property
    def decision(self) -> tuple[Any, ...]:
        """All that turns a fused score into a match."""
        raised = {
            own.name: own.threshold_without for own in self.matchers if own.threshold_without is not None
        }
        return self.threshold, self.fpir, raised, self.set_thresholds

    def quarantined(self, segments: Sequence[str | None], segment: Ints) -> Bools:
        """Probes x matchers, given each probe's place in `segments`."""
        outs = (self.out.get(name, self.out[None]) for name in segments)
        return np.array([[name in out for name in self.names] for out in outs])[segment]

    def without(self, *matchers: str) -> "Plan":
        """The same plan with exactly these matchers in quarantine."""
        return replace(self, out={None: frozenset(matchers)})

    @property
    def learned(self) -> dict[str, Any]:
        """Each learner as it now scores."""
        return {key: self.methods[key] for key in self.learners}

    def with_learned(self, learned: Mapping[str, Any]) -> "Plan":
        now: dict[str, Any] = {**self.methods, **learned}
        matchers = tuple(
            replace(own, normalizer=chained([now[key] for key in own.steps]))
            if own.steps.keys() & learned.keys()
            else own
            for own in self.matchers
        )
        rules = tuple(now[f"rules.{rule.name}"] for rule in self.rules)
        return replace(self, matchers=matchers, fuser=now["fusion"], rules=rules)

    def with_rules(self, rules: Sequence[AlertRule]) -> "Plan":
        others = {key: own for key, own in self.learners.items() if not isinstance(own, AlertRule)}
        learning: dict[str, Any] = {f"rules.{own.name}": own for own in rules if isinstance(own, Learner)}
        return replace(self, rules=tuple(rules), learners={**others, **learning})

    def thresholds(self, counted: Bools) -> Floats | float:
        """The lowest fused score that is a match, for each row of probes x matchers; NaN if unknown."""
        if self.threshold is None:
            return -np.inf
        if self.set_thresholds:
            bits = np.uint64(1) << np.arange(len(self.names), dtype=np.uint64)
            _, firsts, kinds = np.unique(counted @ bits, return_index=True, return_inverse=True)
            everyone = frozenset[str]().union(*self.set_thresholds)
            known = {**self.set_thresholds, everyone: self.threshold, frozenset(): np.inf}
            sets = (frozenset(compress(self.names, own)) for own in counted[firsts])
            return np.array([known.get(own, np.nan) for own in sets])[kinds]
        raised = [
            -np.inf if own.threshold_without is None else own.threshold_without for own in self.matchers
        ]
        return np.asarray(np.where(counted, -np.inf, raised).max(axis=1, initial=self.threshold))

    def describe(self) -> dict[str, Any]:
        """Everything that decides an answer or an alert, as JSON in the shape of a config file."""
        return {
            "fusion": describe(self.fuser),
            "top": self.top,
            "threshold": self.threshold,
            "thresholds": [
                {"matchers": sorted(own), "threshold": level} for own, level in self.set_thresholds.items()
            ],
            "cutoff": self.cutoff,
            "quarantine": self.quarantine,
            "by": self.by,
            "ids": self.ids,
            "exclude_self": self.exclude_self,
            "matchers": {
                matcher.name: {
                    "mode": "shadow" if matcher.shadow else "active",
                    "quarantined": matcher.quarantined,
                    "normalizer": describe_normalizer(matcher.normalizer),
                    "direction": "distance" if matcher.distance else "similarity",
                    "weight": matcher.weight,
                    "missing": matcher.missing,
                    "threshold_without": matcher.threshold_without,
                }
                for matcher in self.matchers
            },
            "retired": list(self.retired),
            "rules": {rule.name: rule.model_dump(mode="json") for rule in self.rules},
        }
