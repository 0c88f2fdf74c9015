"""Learning steps. They fall on sequence numbers that are fixed in advance, so batches cannot matter."""

import sys

from streamfuse.monitor.state import copy_state
from streamfuse.plugin import State
from streamfuse.plugin.method import blamed, fault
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


def learn(plan: Plan, state: State) -> State:
    learning, observers = schedule(state["learning"]["origin"], state["probes"]), dict(state["observers"])
    for key, learner in plan.learners.items():
        with blamed(learner):
            own = copy_state(observers[key])
            learned = learner.learn(plan.names, own)
            if type(learned) is not type(learner):
                raise fault(learner, f"learned a {type(learned).__name__}; expected a copy of itself.")
            observers[key], learning["learned"][key] = copy_state(own), copy_state(learned.model_dump())
    return {**state, "observers": observers, "learning": learning}


def learned_plan(plan: Plan, state: State) -> Plan:
    """Always built from the stored options, so that a restart cannot change an answer."""
    learned = {}
    for key, learner in plan.learners.items():
        with blamed(learner):
            learned[key] = learner.updated(**state["learning"]["learned"][key])
    return plan.with_learned(learned)
