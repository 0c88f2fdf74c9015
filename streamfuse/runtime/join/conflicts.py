"""Refuses a submission that contradicts itself, another that is pending, or a stored answer."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from streamfuse.batch import views
from streamfuse.batch.gallery import gallery_text, parse_gallery
from streamfuse.batch.merge import merge_batches
from streamfuse.batch.schema import PADDING_IDS, SCORE_LIMIT, is_dense
from streamfuse.errors import ConflictError
from streamfuse.runtime.join.digests import agree
from streamfuse.runtime.join.submission import Digests, Submission, SubmittedRow, suppliers
from streamfuse.runtime.store import StoreReader
from streamfuse.scoring.results import passed_through


def check_pending(submission: Submission, pending: Mapping[str, Sequence[SubmittedRow]]) -> None:
    """`pending` has the rows that were accepted for each probe without an answer."""
    if len(set(submission.ids)) == len(submission.ids) and pending.keys().isdisjoint(submission.ids):
        return
    earlier: dict[str, list[SubmittedRow]] = {}
    pairs: dict[Submission, list[tuple[int, int]]] = defaultdict(list)
    for row, probe_id in enumerate(submission.ids):
        sources = earlier.get(probe_id) or pending.get(probe_id, ())
        known = [(other, its_row) for other, its_row, _ in suppliers(sources)]
        for other, its_row in known:
            _check_scores(probe_id, other.digests[its_row], submission.digests[row])
            pairs[other].append((its_row, row))
        earlier[probe_id] = [*known, (submission, row)]
    for other, both in pairs.items():
        if submission.has_details and other.has_details:
            its_rows, rows = zip(*both, strict=True)
            merge_batches([other.take(its_rows), submission.take(rows)])


def check_stored(
    submission: Submission, stored: Mapping[str, tuple[int, Digests | None]], store: StoreReader
) -> None:
    """`stored` has the sequence and digests of each probe that has an answer."""
    rows = [row for row, probe_id in enumerate(submission.ids) if probe_id in stored]
    if not rows:
        return
    sequences, digests = zip(*(stored[submission.ids[row]] for row in rows), strict=True)
    for row, known in zip(rows, digests, strict=True):
        _check_scores(submission.ids[row], known or {}, submission.digests[row])
    if submission.has_details or None in digests:
        results = store.results(sequences)
        older = [place for place, known in enumerate(digests) if known is None]
        _check_results(
            submission, [rows[place] for place in older], results.take(np.array(older, int)), store
        )
        names = {name: name for name in ("probe_id", "truth")}
        for name, field in passed_through(submission.batch.schema, submission.matchers).items():
            if field.name in results.schema.names:
                names[field.name] = name
        merge_batches([results.select(list(names)).rename_columns(names), submission.take(rows)])


def _check_scores(probe_id: str, known: Digests, given: Digests) -> None:
    for matcher, digest in given.items():
        if not agree(known.get(matcher, digest), digest):
            raise _reused(probe_id, matcher)


def _reused(probe_id: str, matcher: str) -> ConflictError:
    return ConflictError(
        f"Probe {probe_id!r:.200} already has other scores from {matcher!r}. "
        "Give each probe an id of its own, also when it is searched again."
    )


def _check_results(
    submission: Submission, rows: list[int], results: pa.RecordBatch, store: StoreReader
) -> None:
    """Version 1.0 kept no digests. Its results hold each matcher's best score, and that of the winner."""
    batch, answers = submission.batch, results.select(["sequence", "candidates", "matchers"]).to_pylist()
    settings = [store.audit(answer["sequence"])["settings"]["matchers"] for answer in answers]
    for matcher in submission.matchers if rows else ():
        column = batch[matcher]
        gallery = None
        if is_dense(column.type):
            gallery = parse_gallery(gallery_text(batch.schema, matcher), column.type.list_size, matcher)
        for row, answer, options in zip(rows, answers, settings, strict=True):
            held = answer["matchers"].get(matcher)
            if matcher in submission.digests[row] and held and held["status"] not in (None, "late"):
                entries = _entries(column.slice(row, 1), gallery)
                if not _fits(entries, held, answer["candidates"], options[matcher]):
                    raise _reused(submission.ids[row], matcher)


def _entries(cell: pa.Array, gallery: pa.Array | None) -> Iterable[tuple[str, float]]:
    if cell.null_count:
        return ()
    if gallery is not None:
        return zip(gallery.to_pylist(), views.dense_rows(cell)[0].tolist(), strict=True)
    lists = views.shortlists(cell)
    return zip(lists.ids.to_pylist(), lists.scores.tolist(), strict=True)


def _fits(
    entries: Iterable[tuple[str, float]], held: dict[str, Any], ranked: list[str], options: dict[str, Any]
) -> bool:
    padding = PADDING_IDS.to_pylist()
    missing = np.float32(options["missing"] if isinstance(options["missing"], int | float) else np.nan)
    valid = {
        (candidate, np.float32(score))
        for candidate, score in entries
        if abs(score) < SCORE_LIMIT and np.float32(score) != missing and candidate not in padding
    }
    if held["top_score"] is None or not valid:
        return held["top_score"] is None and not valid
    best = (min if options["direction"] == "distance" else max)(score for _, score in valid)
    top = np.float32(held["top_score"])
    winner_fits = held["winner_score"] is None or (ranked[0], np.float32(held["winner_score"])) in valid
    return bool(best == top and (held["top_candidate"], top) in valid and winner_fits)
