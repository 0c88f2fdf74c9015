"""A rule that names a matcher on cue, so that its corrections are known."""

from streamfuse import Alert
from streamfuse.plugin import AlertRule, hookimpl

NAMES = ("a", "b", "c")
SETTINGS = {"normalizer": "zscore", "threshold": 4.0, "by": "site"}


class Scripted(AlertRule):
    """Names b in the north at probe 59, and everywhere at 79."""

    name = "scripted"
    quarantines = True

    def observe(self, evidence, state):
        for sequence, segment, onset in [(59, "north", 20), (79, None, 40)]:
            if sequence in evidence.sequence:
                about = {"rule": self.name, "matcher": "b", "segment": segment, "sequence": sequence}
                yield Alert(**about, state="firing", message="broken", figures={"onset": onset})


class Plugin:
    STREAMFUSE_API = 2

    @hookimpl
    def streamfuse_rules(self):
        return [Scripted]
