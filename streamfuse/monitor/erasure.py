"""Takes some people out of the monitor's state, which knows them by the hashes of their ids."""

from typing import Any

import numpy as np

from streamfuse.arrays import Keys
from streamfuse.monitor import learning
from streamfuse.monitor.observers import guarded, observers_of
from streamfuse.monitor.one_matcher import OneMatcher
from streamfuse.monitor.state import copy_state, encode_state
from streamfuse.plugin import State
from streamfuse.scoring.plan import Plan


def forget(plan: Plan, state: State, ids: Keys) -> tuple[State, int]:
    """The state without them, and how many observers knew of them."""
    new = copy_state(state)
    for key, observer in observers_of(plan).items():
        if key in new["observers"]:  # a rule that was installed since has no state yet
            with guarded(observer):
                own = observer.observer if isinstance(observer, OneMatcher) else observer
                own.forget(ids, new["observers"][key])
    for key, learner in learning.learned_plan(plan, state).learned.items():
        with guarded(learner):
            if (without := learner.without(ids)) is not learner:
                new["learning"]["learned"][key] = without.model_dump()
    _clear([new["observers"], new["retired"]], ids)
    new = copy_state(new)
    changed = sum(
        encode_state(own) != encode_state(state["observers"][key]) for key, own in new["observers"].items()
    )
    return new, changed


def _clear(value: Any, ids: Keys) -> None:
    """0 stands for no id. To save room, our own observers also keep hashes cut or folded to 32 bits."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            _clear(item, ids)
    elif isinstance(value, np.ndarray) and value.dtype == np.uint64:
        value[np.isin(value, ids)] = 0
    elif isinstance(value, np.ndarray) and value.dtype == np.uint32:
        value[np.isin(value, np.concatenate([ids, ids ^ (ids >> np.uint64(32))]).astype(np.uint32))] = 0
