"""Why a probe got its answer, in plain words."""

from typing import Any

Result = dict[str, Any]

NO_SCORES = {
    "empty": "found no candidate",
    "failed": "failed on this probe",
    "late": "did not answer in time",
}


def describe_answer(row: Result) -> list[str]:
    """`row` is one row of results."""
    candidates, scores, counted = row["candidates"], row["scores"], row["counted"]
    if not candidates:
        return ["There is no answer: no matcher that counted gave a score.", *_label(row)]
    lead = f"{candidates[0]} won with a fused score of {scores[0]:.4g}"
    if len(candidates) == 1:
        lines = [f"{lead}."]
    elif scores[1] == scores[0]:
        lines = [f"{lead}, tied with {candidates[1]}: the matchers' own order decides, then the id."]
    else:
        lines = [f"{lead}, ahead of {candidates[1]} with {scores[1]:.4g}."]
    if len(counted) < sum(own is not None for own in row["matchers"].values()):
        lines.append(f"The answer rests on {', '.join(counted)}{' alone' if len(counted) == 1 else ''}.")
    if row["match"] is not None:
        lines.append(
            "That reaches the decision threshold: a match."
            if row["match"]
            else "That is below the decision threshold: no match."
        )
    if row.get("probability") is not None:
        lines.append(f"Of answers like this one, about {row['probability']:.1%} are right.")
    return lines + _label(row)


def describe_matcher(row: Result, name: str) -> str:
    """What the matcher did, without its name."""
    own = row["matchers"][name]
    if own["status"] in NO_SCORES:
        return NO_SCORES[own["status"]] + (", and was in quarantine" if own["quarantined"] else "")
    choice = (
        f"put {own['top_candidate']} first (score {own['top_score']:.6g}, w-score {own['top_wscore']:.4f})"
    )
    if own["quarantined"]:
        return f"was in quarantine and did not count; it {choice}"
    if name not in row["counted"]:
        other = own.get("winner_with")
        changed = other is not None and [other] != row["candidates"][:1]
        return f"was in shadow and did not count; it {choice}" + changed * f", and with it {other} would win"
    if own["top_candidate"] == row["candidates"][0]:
        verdict = f"{choice}, normalized to {own['winner_normalized']:.4g}"
    elif own["winner_score"] is None:
        verdict = f"{choice} and gave the winner no score, which counted as {own['winner_normalized']:.4g}"
    else:
        raw, normalized = own["winner_score"], own["winner_normalized"]
        verdict = f"{choice} and scored the winner {raw:.6g}, normalized to {normalized:.4g}"
    return verdict + (
        "; its scores were too few or too alike for the usual fit" if own["status"] == "fallback" else ""
    )


def _label(row: Result) -> list[str]:
    truth, candidates = row["truth"], row["candidates"]
    if truth is None:
        return ["The probe is known to have no mate."] if row["enrolled"] is False else []
    if truth not in candidates:
        return [f"The labelled mate, {truth}, is not among the candidates."]
    place = candidates.index(truth)
    return [
        f"The labelled mate, {truth}, came at rank {place + 1}." if place else "That is the labelled mate."
    ]
