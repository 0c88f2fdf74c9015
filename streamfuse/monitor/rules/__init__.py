"""The built-in alert rules. They load through an entry point, like anyone else's."""

from streamfuse.monitor.rules.matcher_decay import MatcherDecayRule
from streamfuse.monitor.rules.matcher_failure import MatcherFailureRule
from streamfuse.monitor.rules.rates import MatchRateRule, MissingAnswersRule, UnansweredRule
from streamfuse.monitor.rules.score_drift import ScoreDriftRule
from streamfuse.monitor.rules.system_error import SystemErrorRule
from streamfuse.plugin import AlertRule, hookimpl

STREAMFUSE_API = 2


@hookimpl
def streamfuse_rules() -> list[type[AlertRule]]:
    return [
        MatcherFailureRule,
        MatcherDecayRule,
        MatchRateRule,
        MissingAnswersRule,
        UnansweredRule,
        ScoreDriftRule,
        SystemErrorRule,
    ]
