"""Matchers' scores, as Python programs hold them, as one input batch."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamfuse.batch.build import make_batch
from streamfuse.batch.ids import id_array
from streamfuse.batch.merge import merge_batches
from streamfuse.batch.schema import PROBE_FIELDS, matcher_names
from streamfuse.connectors.files.faiss import faiss_shortlists
from streamfuse.connectors.memory import Gallery, Runs, frames
from streamfuse.errors import ConflictError, InputError, suggest
from streamfuse.plugin import LoadedFile


def load_runs(runs: Runs, probe_ids: Iterable[Any] | None, gallery: Gallery) -> LoadedFile:
    """The result is `positional` if nothing gave its probes ids, so that they are numbered from 0."""
    if gallery is not None and not isinstance(gallery, Mapping):
        gallery = list(gallery)
    ids = None if probe_ids is None else id_array(probe_ids)
    if isinstance(runs, pa.RecordBatch) and gallery is None and matcher_names(runs.schema):
        parts = {"": LoadedFile(runs)}
    elif frames.is_frame(runs):
        parts = {"": frames.all_matchers(runs, gallery)}
    elif isinstance(runs, Mapping) and runs:
        for name in gallery if isinstance(gallery, Mapping) else ():
            if name not in runs:
                raise InputError(
                    f"gallery is a list of ids, or one for each matcher, and there is no matcher {name!r}. "
                    f"{suggest(str(name), map(str, runs))}"
                )
        parts = {name: _load_run(name, run, gallery) for name, run in runs.items()}
    else:
        raise InputError(
            "Expected a dictionary from matchers' names to their scores, a data frame, or an Arrow table or "
            f"RecordBatch. For files, use streamfuse.read. Got: {runs!r:.60}."
        )
    if ids is not None and not any(part.positional for part in parts.values()):
        raise InputError("probe_ids names the rows of arrays and lists, but these scores name their probes.")
    return _joined(parts, ids)


def _load_run(name: str, run: Any, galleries: Gallery) -> LoadedFile:
    if not isinstance(name, str) or name in PROBE_FIELDS.names:
        raise InputError(f"A matcher cannot be called {name!r}.")
    own = galleries.get(name) if isinstance(galleries, Mapping) else galleries
    gallery = {name: own} if own is not None and isinstance(galleries, Mapping) else own
    try:
        run = _unwrapped(run)
        if frames.is_frame(run):
            return frames.one_matcher(name, run)
        column = None if isinstance(run, Mapping) else _column(run)
    except InputError as error:
        raise InputError(f"Matcher {name!r}: {error}") from error
    if column is not None:
        return LoadedFile(make_batch(range(len(column)), {name: column}, gallery=gallery), positional=True)
    if any(isinstance(scores, Real) for scores in run.values()):
        raise InputError(
            f"Matcher {name!r} has one score for each id. Give {{probe: {{candidate: score}}}}, or use "
            "Scorer.score_one for a single probe."
        )
    return LoadedFile(make_batch(run, {name: list(run.values())}))


def _unwrapped(run: Any) -> Any:
    """A pandas Series whose index names the probes, or a Run of ranx."""
    if nw.dependencies.is_pandas_series(run):
        if run.index.nlevels > 1:
            return run.to_frame(run.name or "score")
        return run.to_dict() if run.index.name or run.index.dtype.kind not in "iu" else run
    return run.to_dict() if hasattr(run, "to_dict") and not frames.is_frame(run) else run


def _column(run: Any) -> Any:
    """What make_batch takes for a matcher."""
    if isinstance(run, tuple | list) and len(run) == 2 and all(getattr(own, "ndim", 0) == 2 for own in run):
        return faiss_shortlists(*run)
    if isinstance(run, pa.Array | pa.ChunkedArray):
        return run if isinstance(run, pa.Array) else run.combine_chunks()
    if hasattr(run, "__array__"):
        array = np.ma.filled(run.astype(np.float64), np.nan) if np.ma.isMaskedArray(run) else np.asarray(run)
        return list(array) if array.dtype == object else array
    if not isinstance(run, Sequence) or isinstance(run, str | bytes):
        raise InputError(
            "Expected a matrix, {probe: {candidate: score}}, a data frame, or the (distances, ids) of a "
            f"FAISS search. Got: {run!r:.60}."
        )
    if run and isinstance(run[0], Sequence | np.ndarray) and len(run[0]) and isinstance(run[0][0], Real):
        try:
            return np.array(run, np.float64)
        except (TypeError, ValueError) as error:
            raise InputError(f"Its rows are not numbers of one length: {error}") from error
    return run


def _joined(parts: Mapping[str, LoadedFile], ids: pa.Array | None) -> LoadedFile:
    """Probes come in the order of the arrays' rows, and then in order of first appearance."""
    rows = {name: part.batch for name, part in parts.items() if part.positional}
    named = {name: part.batch for name, part in parts.items() if not part.positional}
    labels = [part.labels for part in parts.values() if part.labels is not None]
    if not rows and len(named) == 1:
        return next(iter(parts.values()))
    if rows:
        given, ids = ids is not None, ids if ids is not None else next(iter(rows.values()))["probe_id"]
        for name, batch in rows.items():
            if len(batch) != len(ids):
                raise InputError(f"Matcher {name!r} has {len(batch):,} rows for {len(ids):,} probes.")
            rows[name] = batch.set_column(0, "probe_id", ids)
        # Probes numbered from 1 would otherwise be joined to the wrong rows.
        for name, batch in {} if given else named.items():
            if len(strays := batch["probe_id"].filter(pc.invert(pc.is_in(batch["probe_id"], ids)))):
                raise InputError(
                    f"Matcher {name!r} has a probe '{strays[0]}', but the rows of {next(iter(rows))!r} have "
                    "no ids to join it by. Give them as probe_ids=[...]."
                )
        if not named:
            return LoadedFile(merge_batches(list(rows.values())), positional=not given)
    aligned = _apart(_aligned(rows | named))
    return LoadedFile(
        merge_batches([aligned[name] for name in parts]), labels=pa.concat_tables(labels) if labels else None
    )


def _aligned(batches: Mapping[str, pa.RecordBatch]) -> dict[str, pa.RecordBatch]:
    """A probe that a matcher lacks is a failure of that matcher, as in files."""
    ids = {name: batch["probe_id"] for name, batch in batches.items()}
    sightings = pc.value_counts(pa.chunked_array(ids.values()))
    everyone, shared = sightings.field(0), sightings.field(0).filter(pc.greater(sightings.field(1), 1))
    if everyone.null_count:
        raise InputError("A probe has no id.")
    for name, own in ids.items():
        if len(pc.unique(own)) < len(own):
            ((probe, count),) = Counter(own.to_pylist()).most_common(1)
            raise InputError(
                f"Matcher {name!r} has the probe {probe!r} {count} times, so it cannot be joined."
            )
        if 0 < len(own) < len(everyone) and not pc.is_in(own, shared).true_count:
            other = everyone.filter(pc.invert(pc.is_in(everyone, own)))[0]
            raise InputError(
                f"Matcher {name!r} has no probe in common with the others, so nothing can be fused. It "
                f"begins with '{own[0]}' and they with '{other}'. Ids are compared as text."
            )
    return {
        name: batch if ids[name].equals(everyone) else batch.take(pc.index_in(everyone, ids[name]))
        for name, batch in batches.items()
    }


def _apart(batches: dict[str, pa.RecordBatch]) -> dict[str, pa.RecordBatch]:
    """A context column on which the matchers' frames differ, such as `quality`, becomes `face_quality`."""
    columns = Counter(column for batch in batches.values() for column in batch.schema.names)
    for column in (own for own, count in columns.items() if count > 1 and own not in PROBE_FIELDS.names):
        holders = {name: batch for name, batch in batches.items() if column in batch.schema.names}
        try:
            merge_batches([batch.select(["probe_id", column]) for batch in holders.values()])
        except ConflictError:
            for name, batch in holders.items():
                place = batch.schema.names.index(column)
                batches[name] = batch.set_column(place, f"{name}_{column}", batch[place])
    return batches
