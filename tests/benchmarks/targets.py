"""Each target for the speed of scoring, as a ratio of processor times within this run. One core."""

from functools import partial
from importlib.util import find_spec

from streamfuse import Scorer
from tests.benchmarks.release import then_and_now
from tests.benchmarks.scaling import GALLERY, PROBES
from tests.benchmarks.scoring import (
    DENSE,
    NORMALIZERS,
    SUM,
    dense_batch,
    dense_scores,
    dense_times,
    shortlist_times,
    steady,
)
from tests.benchmarks.timing import cpu_times, one_core, table


def faster(name, time, other, target=None):
    verdict = f"{target}x: {'met' if other / time >= target else 'missed'}" if target else ""
    return [name, f"{time * 1e6:,.1f}", f"{other * 1e6:,.1f}", f"{other / time:.2f}x as fast", verdict]


def slower(name, time, other, target):
    verdict = f"{target}x: {'met' if time / other <= target else 'missed'}"
    return [name, f"{time * 1e6:,.1f}", f"{other * 1e6:,.1f}", f"{time / other:.2f}x the time", verdict]


def against_release():
    cases = [
        (f"Gallery {gallery:,}, {name}, against 1.0", (probes, gallery, settings), wanted)
        for (gallery, probes, _), target in zip(DENSE, (2, 1.5), strict=False)
        for name, settings, wanted in [("`sum`", SUM, target), ("each one's default", {}, None)]
    ]
    for (name, _, target), (then, now) in zip(cases, then_and_now(case[1] for case in cases), strict=True):
        yield faster(name, now, then, target)


def against_one_read():
    gallery, probes, _ = DENSE[2]
    scores = dense_scores(probes, gallery)
    batch = dense_batch(scores)
    (plain, size), (adaptive, _) = steady(batch, **SUM), steady(batch)
    read, *times = cpu_times(lambda: [scores.max(axis=2) for _ in range(size // probes)], plain, adaptive)
    for name, time, target in zip(("sum", "adaptive"), times, (1.5, 2), strict=True):
        yield slower(f"Gallery {gallery:,}, `{name}`, against one read", time / size, read / size, target)


def against_surprisal():
    few, many = (dense_batch(dense_scores(PROBES, GALLERY, matchers)) for matchers in (4, 40))
    cases = [
        ("40 matchers, against 4", many, SUM, 13),
        ("`zscore`, against `surprisal`", few, SUM | {"normalizer": "zscore"}, 2),
        ("`rrf`, against `surprisal`", few, SUM | {"fusion": "rrf"}, 5),
    ]
    for name, batch, settings, target in cases:
        jobs = partial(Scorer(**settings).score, batch), partial(Scorer(**SUM).score, few)
        yield slower(name, *(time / PROBES for time in cpu_times(*jobs, rounds=12)), target)


def against_peers():
    _, peer, text, integer = shortlist_times(300)
    yield faster("Shortlists, against ranx", text, peer, 25)
    yield faster("Shortlists with integer ids, against ranx", integer, peer, 50)
    for gallery, probes, looped in DENSE[:2] if find_spec("libmr") else ():
        loop, _, *times = dense_times(gallery, probes, looped)
        yield faster(f"Gallery {gallery:,}, `{NORMALIZERS[0]}`, against libMR", times[0], loop)


def rows():
    for group in (against_release, against_one_read, against_surprisal, against_peers):
        yield from group()


if __name__ == "__main__":
    with one_core():
        table(["Case", "µs a probe", "The other, µs", "Ratio", "Target"], rows())
