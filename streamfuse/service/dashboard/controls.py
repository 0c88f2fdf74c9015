"""The matchers as an operator can change them, and what the fusion has learned of them."""

from streamfuse.service.dashboard.changes import told_changes
from streamfuse.service.dashboard.situation import Situation
from streamfuse.service.dashboard.wording import ACCEPTING
from streamfuse.service.stream import Json

CHANGES_SHOWN = 50


def matchers_view(situation: Situation) -> Json:
    summary, settings = situation.summary, situation.stream.settings()
    learned = summary.get("fusion")
    weights = learned.get("weights") if isinstance(learned, dict) else None  # a plugin may report anything
    return {
        "matchers": [
            {
                **situation.standing(name),
                **{key: own.get(key) for key in ("mode", "comparison", "better_alone")},
                "actions": _actions(name, summary, settings["matchers"][name]["quarantined"]),
                "weight": settings["matchers"][name]["weight"],
                "learned": weights.get(name) if isinstance(weights, dict) else None,
            }
            for name, own in summary["matchers"].items()
        ],
        "fuser": situation.stream.plan.fuser.name,
        "learned": learned if isinstance(learned, dict) else None,
        "partitioned": "partitions" in summary,
        "threshold": settings["threshold"],
        "changes": told_changes(situation.stream)[:CHANGES_SHOWN],
    }


def _actions(name: str, summary: Json, by_hand: bool | None) -> list[str]:
    """Only those that would change something. Accepting a healthy matcher would just lose its reference."""
    mode, places = summary["matchers"][name]["mode"], (summary, *summary["segments"].values())
    active = mode == "active"
    out = active and any(place["matchers"][name]["quarantined"] for place in places)
    offered = {
        "accept": any(own["matcher"] == name and own["rule"] in ACCEPTING for own in summary["open_alerts"]),
        "promote": mode == "shadow",
        "put_back": active and by_hand is True,
        "overrule": out and by_hand is None,
        "release": active and by_hand is False,
        "take_out": active and by_hand is not True,
    }
    return [action for action, possible in offered.items() if possible]
