"""Format 1's monitor state, which was one JSON text with matchers by position."""

import numpy as np

from streamfuse.monitor import fold
from streamfuse.plugin import State
from streamfuse.runtime.store.format1.rules import fill_rules
from streamfuse.scoring.plan import Plan


def migrated_state(old: State, plan: Plan, version: int) -> State:
    """A fresh state of this version, filled in with all that the old one knew."""
    state = fold.start(plan)
    own, statistics, accuracy = state["observers"], old["statistics"], old["accuracy"]
    count, mean, squares = statistics["scores"]
    low, high = statistics["range"]
    _fill_whole_stream(
        own["statistics.scores"],
        statuses=statistics["statuses"].T,
        invalid=statistics["invalid"],
        count=count,
        mean=mean,
        squares=squares,
        low=np.where(count > 0, low, np.inf),
        high=np.where(count > 0, high, -np.inf),
    )
    _fill_whole_stream(
        own["statistics.accuracy"],
        probes=old["probes"],
        labelled=accuracy["labelled"],
        right=accuracy["fused"],
        matcher_labelled=accuracy["labelled"],
        matcher_right=accuracy["matchers"],
    )
    _fill_distributions(own["statistics.distributions"], statistics)
    own["statistics.agreement"] |= old["agreement"]
    alerts = [{**alert, "segment": None, "key": _key(alert)} for alert in old["open"]]
    fill_rules(own, old, plan)
    return {**state, "probes": old["probes"], "plan": version, "open": alerts}


def _key(alert: State) -> str | None:
    return alert["figures"]["basis"] if alert["rule"] == "system_error" else None


def _fill_whole_stream(state: State, **fields: object) -> None:
    for name, values in fields.items():
        state[name][0] = values


def _fill_distributions(state: State, old: State) -> None:
    for name in ("genuine", "impostor", "genuine_pairs", "impostor_pairs", "shortlisted"):
        state[name] = old[name]
    priority, values = old["leaders"]["priority"], old["leaders"]["values"]
    state["priority"][:, : len(priority)] = priority
    state["top_score"][:, : len(priority)], state["top_wscore"][:, : len(priority)] = values.T
