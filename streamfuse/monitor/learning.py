"""Learning steps. They fall on sequence numbers that are fixed in advance, so batches cannot matter."""

import sys
from typing import Any

from streamfuse.monitor.one_matcher import OneMatcher
from streamfuse.monitor.running import running_statistics
from streamfuse.monitor.state import copy_state
from streamfuse.monitor.statistics import ScoreStatistics
from streamfuse.plugin import Observer, RunningStatistics, State
from streamfuse.plugin.chain import steps_of
from streamfuse.plugin.method import blamed, describe, fault
from streamfuse.scoring.plan import Plan

# Each step adds this share to the probes learned from. Scoring cannot run ahead of a step, so they thin out.
GROWTH, CLOSEST, FURTHEST = 1 / 8, 32, 4096


def schedule(origin: int, probes: int) -> State:
    """`origin` is the probe at which learning began."""
    interval = min(max(int((probes - origin) * GROWTH), CLOSEST), FURTHEST)
    return {"origin": origin, "due": probes + interval, "learned": {}}


def room(plan: Plan, state: State) -> int:
    """How many probes may be scored before the next step."""
    return state["learning"]["due"] - state["probes"] if plan.learners else sys.maxsize


def observers(plan: Plan) -> dict[str, Observer]:
    """The learners as they now stand, by the key of their state."""
    found: dict[str, Observer] = dict(plan.learned)
    for key, (number, step) in plan.learning_steps.items():
        matcher = plan.matchers[number]
        earlier = [describe(own) for own in steps_of(matcher.normalizer)[:step]]
        source: list[Any] = [matcher.sign, matcher.missing, earlier]
        about: dict[str, Any] = {"matcher": matcher.name, "step": key if step else None}
        found[key] = OneMatcher(
            observer=found[key], rests_on=[*source, _options(plan.learners[key])], **about
        )
        if step:
            found[f"statistics.{key}"] = OneMatcher(observer=ScoreStatistics(), rests_on=source, **about)
    return found


def learn(plan: Plan, state: State) -> State:
    learning, states = schedule(state["learning"]["origin"], state["probes"]), dict(state["observers"])
    for key, learner in plan.learners.items():
        matchers, statistics = _shown(plan, state, key)
        with blamed(learner):
            own = copy_state(states[key])
            learned = learner.learn(matchers, own, statistics)
            if type(learned) is not type(learner):
                raise fault(learner, f"learned a {type(learned).__name__}; expected a copy of itself.")
            states[key], learning["learned"][key] = copy_state(own), copy_state(learned.model_dump())
    return {**state, "observers": states, "learning": learning}


def learned_plan(plan: Plan, state: State) -> Plan:
    """Always built from the stored options, so that a restart cannot change an answer."""
    learned = {}
    for key, learner in plan.learners.items():
        with blamed(learner):
            # A rule that was installed since the last step has learned nothing yet.
            learned[key] = learner.updated(**state["learning"]["learned"].get(key, {}))
    return plan.with_learned(learned)


def _shown(plan: Plan, state: State, key: str) -> tuple[tuple[str, ...], RunningStatistics]:
    states, matchers = state["observers"], slice(None)
    scores, accuracy = states["statistics.scores"], states["statistics.accuracy"]
    if key in plan.learning_steps:
        matchers = slice(number := plan.learning_steps[key][0], number + 1)
    scores = states.get(f"statistics.{key}") or {name: own[:, matchers] for name, own in scores.items()}
    labelled, right = (accuracy[f"matcher_{name}"][:, matchers] for name in ("labelled", "right"))
    return plan.names[matchers], running_statistics(scores, labelled, right, state["segments"])


def _options(learner: Observer) -> dict[str, Any]:
    return {key: value for key, value in describe(learner).items() if key not in learner.adjustable}
