"""Notices a lasting rise or fall in the scores of a matcher's non-mates."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from pydantic import Field

from streamfuse.arrays import AnyArray, Bools, Floats, Ints, Keys, frozen
from streamfuse.plugin import Alert, AlertRule, Evidence, State
from streamfuse.scoring.kernels.compiled import inlined, kernel

# The score at this rank is a non-mate's, and high enough to matter for false matches.
RANK = 10
# In units of the reference's spread. It keeps wild probes from adding up to a lasting change.
CLIP = 1.5
LEADERS = 4
# Of a run of probes with much the same leaders, one in this many counts.
THINNING = 32

TRACK = np.dtype(
    [("leaders", "<u8", LEADERS)]
    + [(name, "<i8") for name in ("gathered", "repeats", "firing", "announced")]
    + [(name, "<f8") for name in ("reference", "spread", "slack", "rise", "fall", "recent")]
)
NEXT_STEP = (
    "If the change was meant, as with a new model, accept it and review any threshold or trained model; "
    "if not, check its sensor and settings."
)


class ScoreDriftRule(AlertRule):
    """A matcher's non-mate scores have moved away from where they were during its warm-up.

    It follows each probe's tenth best score with a two-sided CUSUM. It warns, and does not quarantine.
    """

    name = "score_drift"

    warm_up: int = Field(200, ge=20, le=2000, description="how many probes make the reference")
    shift: float = Field(
        0.5, ge=0.1, le=2, description="the change to notice, in deviations of non-mate scores"
    )
    false_alarms: float = Field(
        1e-7, ge=1e-30, le=1e-2, description="the budget of false alarms per probe, matcher and direction"
    )

    def start(self, matchers: tuple[str, ...]) -> State:
        return {
            "tracks": np.zeros(len(matchers), TRACK).view(np.uint8),
            "samples": self._samples(len(matchers)),
        }

    def observe(self, evidence: Evidence, state: State) -> Iterator[Alert]:
        tracks = state["tracks"].view(TRACK)
        read = (evidence.top_scores, evidence.top_ids, evidence.count, evidence.mean, evidence.std)
        arrays: Any = [frozen(array) for array in (*read, evidence.quarantined)]
        # The reference is itself an estimate, so the allowance grows by two of its standard errors.
        allowance, doubt = self.shift / 2, 2 / math.sqrt(self.warm_up)
        limits, row = (allowance, doubt, -math.log(self.false_alarms) / self.shift), -1
        while (row := _follow(tracks, state["samples"], limits, row + 1, *arrays)) < len(evidence.sequence):
            for number, track in enumerate(tracks):
                if track["gathered"] == self.warm_up and not track["spread"]:
                    _freeze(track, state["samples"][number])
                if track["firing"] != track["announced"]:
                    track["announced"] = track["firing"]
                    yield _alert(track, evidence.matchers[number], int(evidence.sequence[row]))
            if tracks["spread"].all():
                state["samples"] = self._samples(0)

    def accept(self, matcher: int, state: State) -> bool:
        tracks = state["tracks"].view(TRACK)
        tracks[matcher] = np.zeros((), TRACK)
        if not len(state["samples"]):
            state["samples"] = self._samples(len(tracks))
        return True

    def report(self, matchers: tuple[str, ...], state: State) -> dict[str, Any]:
        return {
            "warm_up": self.warm_up,
            "matchers": {
                name: {
                    "state": "drifted"
                    if track["firing"]
                    else "watching"
                    if track["spread"]
                    else "warming up",
                    "gathered": int(track["gathered"]),
                    "shift": _shift(track) if track["spread"] else None,
                }
                for name, track in zip(matchers, state["tracks"].view(TRACK), strict=True)
            },
        }

    def _samples(self, matchers: int) -> Floats:
        return np.zeros((matchers, self.warm_up, 4))


def _freeze(track: Any, samples: Floats) -> None:
    """Medians and quartiles, so that a few wild probes in the warm-up do no harm."""
    scores, steps, means, variances = samples.T

    def deviation(values: Floats) -> float:
        return float(np.subtract(*np.quantile(values, [0.84, 0.16]))) / 2

    centre = float(np.median(scores))
    spread = max(math.hypot(math.sqrt(np.median(variances)), deviation(means)), deviation(scores))
    spread = spread or float(scores.std()) or abs(centre) * 1e-6 or 1e-6
    for _ in range(5):  # to where the clipped differences, which the CUSUM adds up, average zero
        centre += spread * np.clip((scores - centre) / spread, -CLIP, CLIP).mean()
    track["reference"], track["recent"], track["spread"] = centre, centre, spread
    # A mate pushes each non-mate down one rank, so a change in the enrolled share moves the score this far.
    track["slack"] = np.minimum(steps / spread, CLIP).mean()


def _shift(track: Any) -> float:
    return float((track["recent"] - track["reference"]) / track["spread"])


def _alert(track: Any, name: str, sequence: int) -> Alert:
    about: dict[str, Any] = {"rule": ScoreDriftRule.name, "matcher": name, "sequence": sequence}
    if not track["firing"]:
        return Alert(**about, state="resolved", message=f"The non-mate scores of {name} are back to normal.")
    direction, moved, look = ("rise", "risen", "more") if track["firing"] > 0 else ("fall", "fallen", "less")
    return Alert(
        **about,
        state="firing",
        message=f"The non-mate scores of {name} have {moved} by about {abs(_shift(track)):.1f} deviations "
        f"since its warm-up: strangers look {look} alike. It stays in the fusion. {NEXT_STEP}",
        figures={"direction": direction, "shift": _shift(track), "next_step": NEXT_STEP},
    )


@kernel
def _follow(
    tracks: AnyArray,
    samples: Floats,
    limits: tuple[float, float, float],
    start: int,
    top_scores: Floats,
    top_ids: Keys,
    counts: Ints,
    means: Floats,
    stds: Floats,
    quarantined: Bools,
) -> int:
    """Returns the first row from `start` that ends a warm-up or changes an alert, or the number of rows."""
    allowance, doubt, limit = limits
    for row in range(start, len(counts)):
        news = False
        for number in range(len(tracks)):
            track, count, scores = tracks[number], counts[row, number], top_scores[row, number]
            if quarantined[row, number]:
                # What led up to the quarantine was the fault, not the matcher's normal level.
                track.gathered = track.gathered if track.spread else 0
                if not track.firing:
                    track.rise = track.fall = 0.0
                continue
            if count < 3 or _repeats(track, top_ids[row, number]):
                continue
            rank = min(count, RANK) - 1
            if not track.spread:
                # The row's moments without its leader, which may be a mate.
                excess = scores[0] - means[row, number]
                variance = (stds[row, number] ** 2 - excess**2 / (count - 1)) * count / (count - 1)
                sample = samples[number, track.gathered]
                sample[0], sample[1] = scores[rank], scores[rank - 1] - scores[rank]
                sample[2], sample[3] = means[row, number] - excess / (count - 1), max(variance, 0.0)
                track.gathered += 1
                news |= track.gathered == samples.shape[1]
                continue
            track.recent += (scores[rank] - track.recent) / 16
            change = min(max((scores[rank] - track.reference) / track.spread, -CLIP), CLIP)
            tolerated = allowance + track.slack + (0.0 if track.firing else doubt)
            track.rise = min(max(track.rise + change - tolerated, 0.0), limit)
            track.fall = min(max(track.fall - change - tolerated, 0.0), limit)
            if not track.firing:
                track.firing = (track.rise >= limit) - (track.fall >= limit)
            elif not track.rise and not track.fall:
                track.firing = 0
            news |= track.firing != track.announced
        if news:
            return row
    return len(counts)


@inlined
def _repeats(track: Any, ids: Keys) -> bool:
    """One person probing again and again is one observation, however unusual their scores."""
    shared = 0
    for place in range(LEADERS):
        for before in range(LEADERS):
            shared += ids[place] == track.leaders[before] and ids[place] != 0
    track.repeats = track.repeats + 1 if shared > 1 or ids[0] == track.leaders[0] else 0
    for place in range(LEADERS):
        track.leaders[place] = ids[place]
    return bool(track.repeats % THINNING)
