from types import SimpleNamespace

from streamfuse.service.dashboard.verdict import Problem, service_problems, verdict

MATCHERS = {name: {"mode": "active", "quarantined": name == "a"} for name in "ab"}
SUMMARY = {"probes": 9, "rank1": None, "matchers": MATCHERS, "segments": {}, "open_alerts": []}


def titles(samples, unready=None, workers=()):
    return [problem.title for problem in service_problems(unready, 2.0, samples, workers)]


def test_probes_that_wait_a_minute_with_no_answer_are_a_stall(sample):
    stuck = [sample(number, pending=min(number, 5)) for number in range(40)]
    assert titles(stuck) == ["Scoring has stalled"]
    assert titles(stuck[:20]) == []
    assert titles([sample(number, probes=number, pending=5) for number in range(40)]) == []


def test_a_full_disk_and_a_dead_receiver_are_shown(sample):
    workers = [
        SimpleNamespace(kind="notifier", name=name, error=error, backlog=3)
        for name, error in [("a", "503"), ("b", "")]
    ]
    assert titles([sample(0)], "No room.", workers) == [
        "New probes are refused",
        "The notifier a cannot deliver",
    ]


def test_the_worst_problem_leads_and_quiet_does_not_hide_it():
    found = verdict(
        [Problem("warning", "b is drifting", ""), Problem("critical", "a is dead", "")], SUMMARY, True
    )
    assert (found["level"], found["headline"]) == ("critical", "Failing: a is dead (and 1 more)")
    assert "1 of 2 matchers" in found["detail"]
    assert "No probe was answered" in found["detail"]


def test_a_broken_matcher_that_still_counts_is_named():
    broken = {"rule": "matcher_failure", "matcher": "b", "segment": None, "figures": {"cause": "stuck"}}
    assert (
        "Broken, but still counted: b." in verdict([], {**SUMMARY, "open_alerts": [broken]}, False)["detail"]
    )
