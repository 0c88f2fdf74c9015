"""Chimeric users: one person's face with another's finger, as if they were one person."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from streamfuse.analysis.evaluation.reading import read_scores
from streamfuse.analysis.evaluation.scoreset import ScoreSet
from streamfuse.arrays import AnyArray, Floats, Ints
from streamfuse.batch.build import dense_column, make_batch
from streamfuse.batch.schema import TARGET_BATCH_BYTES
from streamfuse.errors import InputError, SettingsError, suggest


def group_modalities(matchers: Sequence[str], shared: Sequence[Sequence[str]]) -> list[list[str]]:
    """Each matcher is a modality of its own, unless it shares a sample with others."""
    named = [name for group in shared for name in group]
    for name in named:
        if name not in matchers:
            raise SettingsError(
                f"There is no matcher {name!r} to put in a modality. {suggest(name, matchers)}"
            )
        if named.count(name) > 1:
            raise SettingsError(f"The matcher {name!r} is in more than one modality.")
    groups = [*map(list, shared), *([name] for name in matchers if name not in named)]
    if len(groups) < 2:
        raise SettingsError("Chimeric users need at least two modalities.")
    return groups


class Chimeras:
    """People swap only with those who have the same part in the protocol, so the trials stay the same."""

    def __init__(self, scores: ScoreSet, modalities: list[list[str]]) -> None:
        if scores.judgements is not None:
            raise SettingsError("Chimeric users need people with one mate each, not relevance judgements.")
        self._scores, self._modalities = scores, modalities
        size = len(scores.ids)
        best = np.concatenate([grid.candidates.max(axis=1) for grid in scores.grids])
        # Where a probe is a single claim, who it claims to be is part of what it is.
        self._claim = best if scores.claims_only else np.full(len(best), -1)
        roles = [
            np.bincount(scores.person, minlength=size),
            np.bincount(scores.person, scores.mates, size),
            np.bincount(self._claim + 1, minlength=size + 1)[1:],
        ]
        self._role = np.unique(np.stack(roles, axis=1), axis=0, return_inverse=True)[1]
        self.paired = int(np.count_nonzero((np.bincount(self._role)[self._role] > 1) & (roles[0] > 0)))
        if not self.paired:
            raise InputError("Chimeric users need people with the same number of probes, and no two have.")

    def draw(self, rounds: int) -> Iterator[ScoreSet]:
        scores, random = self._scores, np.random.default_rng(0)
        ids = scores.ids.take(scores.person).to_pylist()
        truth = [own if mates else None for own, mates in zip(ids, scores.mates, strict=True)]
        for _ in range(rounds):
            columns: dict[str, pa.Array] = {}
            galleries = {}
            for modality in self._modalities:
                becomes = self._shuffle(random) if columns else np.arange(len(scores.ids))
                for name in modality:
                    columns[name], gallery = self._column(scores.plan.names.index(name), becomes)
                    if gallery:
                        galleries[name] = gallery
            batch = make_batch(
                ids, columns, gallery=galleries, truth=truth, enrolled=(scores.mates > 0).tolist()
            )
            step = max(len(batch) * TARGET_BATCH_BYTES // batch.nbytes, 1)
            batches = (batch.slice(start, step) for start in range(0, len(batch), step))
            yield read_scores(batches, scores.plan, task=scores.task)

    def _shuffle(self, random: np.random.Generator) -> Ints:
        becomes = np.empty(len(self._role), np.int64)
        becomes[np.argsort(self._role, kind="stable")] = np.lexsort((random.random(len(becomes)), self._role))
        return becomes

    def _moved_probes(self, becomes: Ints) -> Ints:
        """A person's n-th probe becomes the n-th probe of the person whom they stand in for."""
        person, claim = self._scores.person, self._claim
        keys = np.stack([claim, person])
        moved = np.stack([np.where(claim < 0, -1, becomes[claim]), becomes[person]])
        places, sources = np.lexsort(keys), np.lexsort(moved)
        if (keys[:, places] != moved[:, sources]).any():
            raise InputError(
                "Chimeric users need a protocol in which people of one kind make the same claims."
            )
        probes = np.empty(len(person), np.int64)
        probes[sources] = places
        return probes

    def _column(self, number: int, becomes: Ints) -> tuple[pa.Array, list[str] | None]:
        scores, moved = self._scores, self._moved_probes(becomes)
        probe, candidate, raw = _entries(scores, number)
        probe, candidate, raw = moved[probe], becomes[candidate], raw * scores.plan.matchers[number].sign
        if scores.dense[number] and len(raw):
            gallery, column = np.unique(candidate, return_inverse=True)
            matrix = np.full((len(moved), len(gallery)), np.nan)
            matrix[probe, column] = raw
            return dense_column(matrix), scores.ids.take(gallery).to_pylist()
        order = np.argsort(probe, kind="stable")
        entries = pa.StructArray.from_arrays([scores.ids.take(candidate[order]), raw[order]], ["id", "score"])
        offsets = np.searchsorted(probe[order], np.arange(len(moved) + 1)).astype(np.int32)
        return pa.ListArray.from_arrays(offsets, entries), None


def compare(true: float | None, chimeric: Sequence[float | None]) -> dict[str, object] | None:
    """Whether the true users' figure lies within the middle 95% of the chimeric sets'."""
    values = [value for value in chimeric if value is not None]
    if true is None or not values:
        return None
    low, high = (
        float(np.quantile(values, 0.025, method="lower")),
        float(np.quantile(values, 0.975, method="higher")),
    )
    within = low - 1e-12 <= true <= high + 1e-12
    return {
        "true": true,
        "mean": float(np.mean(values)),
        "low": low,
        "high": high,
        "within": within,
        "values": values,
    }


def _entries(scores: ScoreSet, number: int) -> tuple[Ints, Ints, Floats]:
    parts: list[tuple[AnyArray, ...]] = []
    for grid in scores.grids:
        cells = np.nonzero(~np.isnan(grid.raw[number]))
        parts.append((grid.probes[cells[0]], grid.candidates[cells], grid.raw[number][cells]))
    probe, candidate, raw = map(np.concatenate, zip(*parts, strict=True))
    return probe, candidate, raw
