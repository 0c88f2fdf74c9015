"""The figures of docs/alerts.md, on BSSR1 and the four sets. All but `time` are counts.

Name parts or sets to run only those: delays, healthy, sites, decay, estimates, weak, drift, time. With
`--quick` it takes a tenth of the probes and a quarter of the runs.
"""

import sys
from time import process_time

import numpy as np

from streamfuse import Scorer
from streamfuse.analysis.faults import FAULTS
from streamfuse.monitor import fold
from streamfuse.monitor.rules.matcher_decay import MatcherDecayRule
from streamfuse.monitor.rules.matcher_failure import MatcherFailureRule
from streamfuse.monitor.rules.rates import MissingAnswersRule, UnansweredRule
from streamfuse.monitor.rules.score_drift import ScoreDriftRule
from tests.benchmarks.timing import table
from tests.conftest import DATA
from tests.support.detection import alerts_of, plan_for, state_for, witness
from tests.support.replay import SITES, Replay
from tests.support.score_sets import SETS, read_set

FAILURE, DECAY, DRIFT = MatcherFailureRule(), MatcherDecayRule(), ScoreDriftRule()
RULES = (FAILURE, DECAY, DRIFT, MissingAnswersRule(), UnansweredRule())
QUICK = "--quick" in sys.argv
RUNS, PROBES = (10, 100_000) if QUICK else (40, 1_000_000)
PART, SLIDE = 10_000, 20_000


def fired(rule, evidence):
    return [alert for alert in alerts_of(rule, evidence) if alert.state == "firing"]


def median(values):
    found = np.median(values)
    return f"{found:,.0f}" if np.isfinite(found) else "-"


def span(values):
    return " to ".join(dict.fromkeys(median([end]) for end in (min(values), max(values))))


def episodes(replay, random, fault, before):
    """Matchers x runs x (delay, delay of the return, right cause, another blamed, share corrected)."""
    found = np.zeros((len(replay.names), RUNS, 5))
    for number, run in np.ndindex(found.shape[:2]):
        name, length = replay.names[number], 200 if before else 800
        rows = replay.draw(random, before + length + 200)
        replay.alter(rows, slice(before, before + length), number, fault)
        alerts = [alert for alert in alerts_of(FAILURE, replay.evidence(rows)) if alert.matcher]
        own = [alert for alert in alerts if alert.matcher == name]
        found[number, run] = np.inf, np.inf, False, len(own) < len(alerts), 0
        if own:
            delay, ended = own[0].sequence + 1 - before, own[-1].state == "resolved"
            found[number, run, :2] = delay, own[-1].sequence + 1 - before - length if ended else np.inf
            found[number, run, 2] = own[0].figures["cause"] == FAULTS[fault]
            found[number, run, 4] = 1 - max(own[0].figures["onset"] - before, 0) / delay
    return found


def delays(replay, random):
    for fault in FAULTS:
        later, first = (episodes(replay, random, fault, before) for before in (500, 0))
        both = np.concatenate([later, first], axis=1)
        yield {
            "Fault": fault,
            "After 500 healthy": median(later[:, :, 0]),
            "By matcher": span(np.median(later[:, :, 0], axis=1)),
            "From the first probe": median(first[:, :, 0]),
            "Named": f"{np.isfinite(both[:, :, 0]).mean():.1%}",
            "Right cause": f"{later[:, :, 2].mean():.0%}",
            "Return": median(later[:, :, 1]),
            "Others blamed": f"{both[:, :, 3].sum():.0f} of {both[:, :, 3].size}",
            "Covered by the onset": f"{later[:, :, 4].mean():.1%}",
        }


def healthy(replay, random):
    """Each site has its own share of strangers, and for each matcher its own offset, scale and noise."""
    sizes = replay.set.noise_for(0.8)
    noisy = {"healthy": replay.set.noisy(sizes), "strangers": replay.set.strangers().noisy(sizes)}
    for form, score_set in noisy.items():
        replay.add(f"noisy {form}", score_set)
    shape = SITES + 1, len(replay.names)
    site_strangers, site_noisy = random.choice([0, 0.3, 0.6, 0.95], SITES + 1), random.random(shape) < 0.3
    site_scale, site_offset = random.uniform(0.7, 1.4, shape), random.standard_normal(shape)

    def steady(first):
        return replay.evidence(replay.draw(random, PART), first=first)

    def jumping(first):
        spells = np.repeat(np.resize([0, 0.95], PART), random.choice([100, 500, 3000], PART))[:PART]
        return replay.evidence(replay.draw(random, PART, spells), first=first)

    def few(first):
        shares = random.permutation(
            np.arange(1, replay.size + 1) ** -1.5
        )  # five people make 70% of the probes
        return replay.evidence(replay.draw(random, PART, shares=shares / shares.sum()), first=first)

    def sites(first):
        site = random.integers(1, SITES + 1, PART)
        rows = replay.draw(random, PART, site_strangers[site])
        evidence = replay.evidence(rows + site_noisy[site] * replay.starts["noisy healthy"], site, first)
        scale, offset = (
            site_scale[site],
            site_offset[site] * [np.nanstd(own) for own in replay.set.scores.values()],
        )
        evidence.std[:] *= scale
        for scores in (evidence.mean, evidence.min, *evidence.top_scores.transpose(2, 0, 1)):
            scores[:] = scores * scale + offset
        return evidence

    row = {}
    streams = {"Steady": steady, "Strangers jump": jumping, "A few people": few, "30 sites": sites}
    for label, draw in streams.items():
        states, raised = {}, []
        for first in range(0, PROBES, PART):
            evidence = draw(first)
            states = states or {rule: state_for(rule, evidence) for rule in RULES}
            raised += [
                a.rule
                for rule in RULES
                for a in alerts_of(rule, evidence, states[rule])
                if a.state == "firing"
            ]
        row[label] = ", ".join(f"{raised.count(rule)} {rule}" for rule in sorted(set(raised))) or "0"
    yield row


def sites(replay, random):
    replay.add("heavy-tailed", replay.set.heavy_tailed(random))
    row, stray, runs, before = {}, 0, RUNS // 4, 200 * SITES
    cases = {
        "Shuffled": ("shuffled", 0),
        "Noise": ("heavy-tailed", 0),
        "Noise, 95% strangers": ("heavy-tailed", 0.95),
    }
    for label, (form, strangers) in cases.items():
        found = np.full((len(replay.names), runs), np.inf)
        for number, run in np.ndindex(found.shape):
            site = random.integers(1, SITES + 1, before + SITES * (600 if strangers else 150))
            rows, broken = (
                replay.draw(random, len(site), strangers),
                (site == 7) & (np.arange(len(site)) >= before),
            )
            replay.alter(rows, broken, number, form)
            for alert in fired(FAILURE, replay.evidence(rows, site))[::-1]:
                if (alert.matcher, alert.segment) == (replay.names[number], "7"):
                    found[number, run] = broken[: alert.sequence + 1].sum()
                stray += alert.segment != "7"
        row[label] = span(np.median(found, axis=1))
    counts = []
    for number, _ in np.ndindex(len(replay.names), runs):
        site, rows = random.integers(1, SITES + 1, 3000), replay.draw(random, 3000)
        replay.alter(rows, slice(1000, None), number, "shuffled")
        counts.append(len(fired(FAILURE, replay.evidence(rows, site))))
    yield row | {"Alerts for other sites": stray, "Alerts for a fault everywhere": span(counts)}


def decay(replay, random):
    """The slide is that from 84% to 24%, in proportion: ever more mates sink into the crowd."""
    replay.add("sunk", replay.set.sunk(random))
    lost, row = np.r_[np.zeros(5000), np.linspace(0, 1 - 24 / 84, SLIDE)], {}
    for label, strangers in {"All enrolled": 0, "5% enrolled": 0.95}.items():
        found = np.full((len(replay.names), RUNS // 4), -np.inf)
        for number, run in np.ndindex(found.shape):
            rows = replay.draw(random, len(lost), strangers)
            replay.alter(rows, (random.random(len(lost)) < lost) & (rows[:, 0] < replay.size), number, "sunk")
            evidence = replay.evidence(rows)
            alerts = [
                a
                for rule in (DECAY, FAILURE)
                for a in fired(rule, evidence)
                if a.matcher == replay.names[number]
            ]
            if alerts:
                found[number, run] = 84 * (1 - lost[min(alert.sequence for alert in alerts)])
        row[f"{label}: rank-1 at the alert"] = span(np.median(found, axis=1))
        row[f"{label}: before 55%"] = f"{(found > 55).mean():.0%}"
    yield row


def estimates(replay, _):
    scorer = Scorer(top=1)
    scorer.score(replay.set.batch())
    for name, own in scorer.summary()["matchers"].items():
        told = own["estimated_rank1_reason"]
        told = told or "{:.1%} ({:.1%} to {:.1%})".format(
            own["estimated_rank1"], *own["estimated_rank1_interval"]
        )
        yield {"Matcher": name, "With labels": f"{replay.set.rank1(name):.1%}", "Estimated": told}


def weak(replay, random):
    row = {}
    for share in (0.5, 0.25):
        replay.add(share, replay.set.noisy(replay.set.noise_for(share)))
        removed = []
        for number, _ in np.ndindex(len(replay.names), RUNS):
            rows = replay.draw(random, 1000)
            replay.alter(rows, slice(None), number, share)
            removed.append(bool(fired(FAILURE, replay.evidence(rows))))
        row[f"Alerts with {share:.0%} of its rank-1"] = f"{sum(removed)} of {len(removed)}"
    yield row


def drift(replay, random):
    row = {}
    for shift in (0.25, 0.5, 1, 2):
        found = []
        for number, run in np.ndindex(len(replay.names), RUNS):
            evidence, name = replay.evidence(replay.draw(random, 2300)), replay.names[number]
            moved = (-1) ** run * shift * np.nanstd(replay.set.scores[name][~replay.set.is_mate(name)])
            evidence.top_scores[300:, number] += moved
            found.append(min((alert.sequence - 299 for alert in fired(DRIFT, evidence)), default=np.inf))
        row[f"Shift of {shift:g}"] = median(found)
    yield row


def time(replay, random):
    batch, seconds = replay.set.batch(), {}
    batch = batch.append_column("site", [str(site) for site in random.integers(SITES, size=len(batch))])
    for by in (None, "site") * 3:
        plan = plan_for(replay.names, by=by, fusion="sum")
        evidence, state = witness(batch, plan=plan), fold.start(plan)
        began = process_time()
        for _ in range(20):
            state = fold.observe(plan, state, evidence).state
        seconds[by] = min(seconds.get(by, np.inf), (process_time() - began) / state["probes"])
    yield {
        "Microseconds a probe": f"{seconds[None] * 1e6:.1f}",
        "With 30 segments": f"{seconds['site'] / seconds[None]:.2f}x",
    }


def main():
    parts = (delays, sites, decay, estimates, weak, drift, time, healthy)
    parts = [part for part in parts if part.__name__ in sys.argv] or parts
    sets = {name: read_set(DATA, name) for name in [name for name in SETS if name in sys.argv] or SETS}
    for part in parts:
        rows = [
            {"Set": name, **row}
            for name, own in sets.items()
            for row in part(Replay(own), np.random.default_rng(0))
        ]
        print(f"{part.__name__}\n", flush=True)
        table(list(rows[0]), [list(row.values()) for row in rows])


if __name__ == "__main__":
    main()
