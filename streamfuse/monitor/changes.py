"""Carries the monitor's state across a change of settings. Only what the change spoils starts afresh."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from streamfuse.monitor import alerts, fold, learning
from streamfuse.monitor.axes import carry_over
from streamfuse.monitor.observers import guarded, observers_of, started
from streamfuse.monitor.one_matcher import OneMatcher
from streamfuse.monitor.state import copy_state, encode_state
from streamfuse.monitor.statistics import Statistic
from streamfuse.plugin import AlertRule, Observer, State
from streamfuse.plugin.method import describe
from streamfuse.scoring.plan import MatcherPlan, Plan


def scale_of(plan: Plan) -> dict[str, Any]:
    """All that the scale of a fused score rests on, as the settings gave it."""
    described = plan.with_learned(plan.learners).describe()
    own = ("normalizer", "direction", "weight")
    return {
        "the fuser": described["fusion"],
        "the cutoff": plan.cutoff,
        "the matchers that count": set(plan.active),
        **{f"the {key} of {name}": described["matchers"][name][key] for name in plan.active for key in own},
    }


def change_plan(old: Plan, state: State, new: Plan) -> tuple[fold.Folded, list[str]]:
    """Also names what started afresh, by its place in the summary."""
    change = _Change(old, state, new)
    given = observers_of(old.with_learned(old.learners))
    before = {key: own for key, own in given.items() if key in state["observers"]}
    observers, fresh = {}, []
    for key, observer in observers_of(new).items():
        observers[key] = started(observer, new.names, len(change.segments))
        if change.spoils(before.get(key), observer):
            fresh.append(key)
        else:
            with guarded(observer):
                change.carry(key, observer, observers[key])
    probes = state["probes"]
    closed = [alert for alert in state["open"] if change.closes(alert, fresh)]
    after = {
        **state,
        "since": {name: change.since.get(name, probes) for name in new.names},
        "segments": change.segments,
        "segments_since": state["segments_since"] if old.by == new.by else probes,
        "open": [alert for alert in state["open"] if alert not in closed],
        "observers": observers,
        "retired": change.retired(),
    }
    if change.rescaled or set(fresh) & set(new.learners):
        after["learning"] = learning.schedule(probes, probes)
    message = "The settings that this alert rested on have changed."
    resolved = [alerts.resolution(alert, max(probes - 1, 0), message) for alert in closed]
    after["open"], raised_anew = alerts.follow_modes(after["open"], new, max(probes - 1, 0))
    folded = fold.next_plan(new, learning.learn(new, after), resolved + raised_anew)
    partly = [key for key, own in observers_of(new).items() if change.forgets_fused(key, own)]
    return folded, [
        *(f"matchers.{name}" for name in new.names if name in change.known and name not in change.since),
        *(
            f"matchers.{name}.comparison"
            for name in change.retried
            if name in change.since and not change.redecided
        ),
        *(["segments"] if old.by != new.by and len(state["segments"]) > 1 else []),
        *(key for key in dict.fromkeys([*fresh, *partly]) if key in before),
        *(key for key in old.learners if key not in observers),
    ]


@dataclass(frozen=True)
class _Change:
    old: Plan
    state: State
    new: Plan

    @cached_property
    def segments(self) -> list[str | None]:
        return list(self.state["segments"]) if self.old.by == self.new.by else [None]

    @cached_property
    def known(self) -> dict[str, State]:
        """How each matcher's scores were read so far, and from which probe on."""
        scored = {
            own.name: {**_reading(own, self.old), "since": self.state["since"][own.name]}
            for own in self.old.matchers
        }
        return {**self.state["retired"], **scored}

    @cached_property
    def since(self) -> dict[str, int]:
        """Of the matchers whose figures still hold."""
        return {
            own.name: self.known[own.name]["since"]
            for own in self.new.matchers
            if _reading(own, self.new).items() <= self.known.get(own.name, {}).items()
        }

    @cached_property
    def continuing(self) -> list[str | None]:
        """The old plan's matchers, with None for those that end or start afresh."""
        return [name if name in self.since else None for name in self.old.names]

    @cached_property
    def rescaled(self) -> bool:
        return scale_of(self.old) != scale_of(self.new)

    @cached_property
    def redecided(self) -> bool:
        return self.rescaled or self.old.decision != self.new.decision

    @cached_property
    def retried(self) -> list[str | None]:
        """The new plan's matchers, with None but for shadows that return, or would now count otherwise."""
        old, new = _contributions(self.old), _contributions(self.new)
        return [
            own.name if own.shadow and old.get(own.name) != new[own.name] else None
            for own in self.new.matchers
        ]

    def spoils(self, earlier: Observer | None, observer: Observer) -> bool:
        if earlier is None or _options(earlier) != _options(observer):
            return True
        if isinstance(observer, AlertRule) and self.loses_party(observer):
            return True
        follows_matchers = observer.axes or isinstance(observer, OneMatcher)
        return not follows_matchers and self.continuing != list(self.new.names)

    def loses_party(self, rule: AlertRule) -> bool:
        """Whether a conflict is open that nothing could end, since one of its sides has gone."""
        return "matcher_conflict" in rule.also_raises and any(
            alert["rule"] == "matcher_conflict"
            and set(alert["figures"].get("matchers", ())) - set(self.continuing)
            for alert in self.state["open"]
        )

    def forgets_fused(self, key: str, observer: Observer) -> bool:
        """Whether it had anything that rested on the old fused scores."""
        if not (self.redecided and observer.fused_fields and key in self.state["observers"]):
            return False
        old, blank = (
            self.state["observers"][key],
            started(observer, self.old.names, len(self.state["segments"])),
        )
        return any(
            encode_state({"": old.get(name)}) != encode_state({"": blank[name]})
            for name in observer.fused_fields
        )

    def carry(self, key: str, observer: Observer, own: State) -> None:
        source, segments = self.state["observers"][key], len(self.segments)
        blank = {field: copy_state(own[field]) for field in observer.fused_fields}
        own |= {field: copy_state(value) for field, value in source.items() if field not in observer.axes}
        for name, kept in self.state["retired"].items():
            if name in self.since and key in kept["observers"]:
                carry_over(observer, kept["observers"][key], [name], own, self.new.names, segments)
        carry_over(observer, source, self.continuing, own, self.new.names, segments)
        if self.redecided:
            own |= blank
        else:
            by_matcher = [field for field in blank if "matcher" in observer.axes.get(field, ())]
            carry_over(observer, blank, self.retried, own, self.new.names, segments, by_matcher)

    def closes(self, alert: dict[str, Any], fresh: list[str]) -> bool:
        going_on = (rule for rule in self.new.rules if f"rules.{rule.name}" not in fresh)
        return alert["rule"] != alerts.BAD_MESSAGES and not (
            any(alert["rule"] in (rule.name, *rule.also_raises) for rule in going_on)
            and alert["matcher"] in (None, *self.continuing)
            and alert["segment"] in self.segments
        )

    def retired(self) -> dict[str, State]:
        """Each keeps its part of the statistics, to be shown, and to go on if it comes back."""
        retired = {}
        for name in self.new.retired:
            if name in self.known:
                scored, kept = name in self.old.names, {}
                source = (self.state if scored else self.known[name])["observers"]
                for key, observer in observers_of(self.old).items():
                    if isinstance(observer, Statistic):
                        kept[key] = started(observer, (name,), len(self.segments))
                        names = self.old.names if scored else [name]
                        carry_over(observer, source[key], names, kept[key], (name,), len(self.segments))
                retired[name] = {**self.known[name], "observers": kept}
        return retired


def _reading(matcher: MatcherPlan, plan: Plan) -> dict[str, Any]:
    return {"sign": matcher.sign, "missing": matcher.missing, "exclude_self": plan.exclude_self}


def _contributions(plan: Plan) -> dict[str, Any]:
    described = plan.with_learned(plan.learners).describe()["matchers"]
    return {name: (own["normalizer"], own["weight"]) for name, own in described.items()}


def _options(observer: Observer) -> dict[str, Any]:
    return {key: value for key, value in describe(observer).items() if key not in observer.adjustable}
