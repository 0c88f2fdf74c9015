"""What a reader must know to take an evaluation's figures the right way."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from streamfuse.analysis.evaluation.experiment import Experiment
from streamfuse.analysis.metrics.ranks import TIE_RULES

# One more draw falls outside the range of n others 2 times in n + 1.
FEWEST_ROUNDS = 39

TRAINING = {
    "other half": "trained on each half of the people and judged on the other",
    "development set": "trained on the development set",
    "same scores": "judged on its own training scores, which flatters it",
    "earlier probes": "judged progressively: it began knowing nothing, and answered each probe, in the order "
    "of the input, before it learned from that probe and its label",
}
ONE_MODEL = (None, "development set", "same scores")


def notes_on(experiment: Experiment, figures: Mapping[str, Any]) -> Iterator[str]:
    unit = "queries" if figures["task"] == "retrieval" else "people"
    yield (
        f"{figures['probes']:,} labelled probes gave {figures['genuine']:,} genuine and "
        f"{figures['impostor']:,} impostor comparisons. Intervals come from resampling their "
        f"{figures['people']:,} {unit}."
    )
    if figures["unlabelled"]:
        yield f"{figures['unlabelled']:,} probes have no label and are left out."
    if unanswered := experiment.scores.unanswered:
        yield (
            f"{len(unanswered):,} labelled probes are not in the input, such as {min(unanswered)!r}. Only "
            "'MAP, all judged' counts them, as misses. Ids are compared as text."
        )
    yield from _on_searches(figures)
    yield from _on_claims(experiment, figures)
    for fusion in figures["fusions"]:
        if fusion["trained_on"]:
            yield f"{fusion['name']} was {TRAINING[fusion['trained_on']]}."
    several = np.count_nonzero(experiment.scores.mates > 1)
    if several and any(fusion["trained_on"] == "earlier probes" for fusion in figures["fusions"]):
        yield f"A stream's label is one mate, so nothing was learned from the labels of {several:,} probes."
    if any(fusion["trained_on"] not in ONE_MODEL for fusion in figures["fusions"]):
        yield (
            "Where several models share the probes, no threshold is given: it would not hold for any one of "
            "them. The fit command gives a model with its threshold."
        )
    if development := experiment.trainer.development:
        people = [
            set(own.ids.take(np.unique(own.person)).to_pylist()) for own in (development, experiment.scores)
        ]
        if shared := people[0] & people[1]:
            yield f"{len(shared):,} people are in the development set too, so new people may fare worse."
    if (chimeric := figures["fused"]["chimeric"]) and chimeric["rounds"] < FEWEST_ROUNDS:
        yield f"With fewer than {FEWEST_ROUNDS} chimeric sets, chance alone often puts true users outside."
    for name, row in figures["matchers"].items():
        if (row["eer"] or 0) > 0.6:
            yield f"{name} scores mates below non-mates. Check its direction (--distance)."


def _on_searches(figures: Mapping[str, Any]) -> Iterator[str]:
    if figures["task"] == "verification":
        yield (
            "Probes are taken as claims, so there are no ranks. If they are searches that each returned "
            "one candidate, use --task identification."
        )
        return
    yield f"Ties: {TIE_RULES[figures['ties']]} (--ties {figures['ties']}). A failed search counts as a miss."
    strangers = figures["probes"] - figures["mated"]
    if not figures["mated"]:
        yield "No probe has a mate, so there are no ranks."
    elif not figures["genuine"]:
        yield "No mate is among the candidates. Check that the labels use the gallery's ids."
    rows = [*figures["matchers"].values(), *figures["fusions"]]
    if any(row["reid_map"] is not None for row in rows):
        yield (
            "The gallery holds several images of a person. Re-id mAP ranks every image; all other figures "
            "rank people, each by their best image."
        )
    if figures["task"] == "retrieval" and strangers:
        fate = (
            "score 0, as in trec_eval" if figures["ties"] == "trec" else "are left out of MAP and the ranks"
        )
        yield f"{strangers:,} queries have no relevant document, and {fate}."
    if not strangers:
        yield "Every probe has a mate, so FPIR is undefined."
    elif figures["mated"] and figures["task"] != "retrieval":
        for row in figures["fused"]["fnir_at_fpir"]:
            if row["fnir"] is None:
                yield f"{strangers:,} probes without a mate are too few to set an FPIR of {row['target']:g}."


def _on_claims(experiment: Experiment, figures: Mapping[str, Any]) -> Iterator[str]:
    rows = {**figures["matchers"], **{fusion["name"]: fusion for fusion in figures["fusions"]}}
    if cut := [name for name, row in rows.items() if row["truncated"]]:
        yield (
            f"No verification figures for {', '.join(cut)}: shortlists hold only the best impostor scores. "
            "If the lists are claims, chosen without regard to score, use --task verification."
        )
    if any(row["eer"] is not None for row in rows.values()):
        yield "The EER is the mean of FAR and FRR where they are nearest, leaving out failed comparisons."
        chosen = "the development set" if experiment.trainer.development else "the other half of the people"
        given = (
            "" if experiment.recipes[0].settings.threshold is None else " Fusions use the given threshold."
        )
        yield f"FAR and FRR are at the EER threshold of {chosen}.{given}"
    if any(matcher.distance for matcher in experiment.scores.plan.matchers):
        yield "Distances are negated, in thresholds and plots too."
