"""Turns rows of (probe, candidate, score), in any order, into a batch with one row per probe."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamfuse.arrays import Bools, Floats, Ints
from streamfuse.batch.build import SHORTLIST, dense_column
from streamfuse.batch.gallery import gallery_metadata
from streamfuse.batch.schema import DIRECTION_KEY, MAX_MATCHERS
from streamfuse.connectors.files.tables.cells import Cells, shown
from streamfuse.connectors.files.tables.order import read_order
from streamfuse.errors import InputError


def encode(ids: pa.Array) -> tuple[Ints, pa.Array]:
    """Each id's number, or -1 for null, and the distinct ids in order of first appearance."""
    encoded = ids.dictionary_encode()
    return np.asarray(encoded.indices.fill_null(-1), np.int64), encoded.dictionary


class ComparisonTable:
    """Add matchers and facts about the probes, then ask for the batch. A null candidate is no entry."""

    def __init__(self, probes: pa.Array, candidates: pa.Array) -> None:
        self._probe, self.probes = encode(probes)
        self._candidate, self.candidates = encode(candidates)
        self._fields = [pa.field("probe_id", pa.string())]
        self._columns = [self.probes]

    def add(self, name: str, column: pa.Array, metadata: dict[bytes, bytes] | None = None) -> None:
        self._fields.append(pa.field(name, column.type, metadata=metadata))
        self._columns.append(column)

    def add_matcher(
        self,
        name: str,
        scores: Floats,
        rows: Bools | None = None,
        *,
        listed: bool = False,
        ranks: Floats | None = None,
    ) -> None:
        """From these rows. It failed on a probe without any. `listed` ones never become a gallery."""
        chosen = np.arange(len(scores)) if rows is None else np.flatnonzero(rows)
        answered = np.zeros(len(self.probes), bool)
        answered[self._probe[chosen]] = True
        chosen = chosen[self._candidate[chosen] >= 0]
        probe, candidate, scores = self._probe[chosen], self._candidate[chosen], scores[chosen]
        mask = None if answered.all() else pa.array(~answered)
        metadata = {}
        if ranks is not None:
            scores, direction = read_order(probe, ranks[chosen], scores)
            metadata = {DIRECTION_KEY: direction.encode()} if direction else {}
        gallery = None if listed else self._gallery(probe, candidate, int(answered.sum()))
        if gallery is not None:
            matrix = np.full((len(self.probes), len(gallery)), np.nan)
            matrix[probe, np.searchsorted(gallery, candidate)] = scores
            column = pa.FixedSizeListArray.from_arrays(dense_column(matrix).values, len(gallery), mask=mask)
            self.add(name, column, metadata | gallery_metadata(self.candidates.take(gallery).to_pylist()))
            return
        order = np.argsort(probe, kind="stable")
        offsets = np.searchsorted(probe[order], np.arange(len(self.probes) + 1)).astype(np.int32)
        entries = pa.StructArray.from_arrays(
            [self.candidates.take(candidate[order]), pa.array(scores[order])],
            fields=list(SHORTLIST.value_type),
        )
        self.add(name, pa.ListArray.from_arrays(offsets, entries, mask=mask), metadata or None)

    def add_matchers(
        self, names: pa.Array, scores: Floats, *, listed: bool = False, ranks: Floats | None = None
    ) -> None:
        """Each row names its matcher."""
        matcher, distinct = encode(names)
        check_matcher_count(len(distinct))
        spellings: dict[str, str] = {}
        for number, name in enumerate(distinct.to_pylist()):
            if (other := spellings.setdefault(name.casefold(), name)) != name:
                raise InputError(
                    f"The matchers {other!r} and {name!r} differ only in case. Keep one spelling."
                )
            self.add_matcher(name, scores, matcher == number, listed=listed, ranks=ranks)

    def is_grid(self) -> bool:
        """Whether the rows hold every pair of a probe and a candidate once."""
        listed = bool((self._candidate >= 0).all())
        return listed and self._gallery(self._probe, self._candidate, len(self.probes)) is not None

    def first(self, values: pa.Array) -> pa.Array:
        """Each probe's first value that is not null."""
        rows = np.flatnonzero(np.asarray(values.is_valid()))[::-1]
        first = np.full(len(self.probes), -1)
        first[self._probe[rows]] = rows
        return values.take(pa.array(first, mask=first < 0))

    def differing(self, values: pa.Array) -> Bools:
        """The rows that contradict an earlier row of their probe."""
        return np.asarray(pc.not_equal(values, self.first(values).take(self._probe)).fill_null(False))

    def varies(self, values: pa.Array) -> bool:
        """Whether some probe has more than one value."""
        comparable = not (pa.types.is_nested(values.type) or values.type == pa.null())
        return not comparable or bool(self.differing(values).any())

    def repeats_by_candidate(self, values: Floats) -> int:
        """How often a candidate's value comes again, if each candidate has only one. Otherwise 0."""
        rows = (self._candidate >= 0) & ~np.isnan(values)
        candidate, own = self._candidate[rows], np.empty(len(self.candidates))
        own[candidate] = values[rows]
        return len(candidate) - len(np.unique(candidate)) if (own[candidate] == values[rows]).all() else 0

    def agreed(self, cells: Cells, column: int, values: pa.Array) -> pa.Array:
        """One value per probe, which all of its rows must give or leave empty."""
        wrong = self.differing(values)
        if wrong.any():
            probe = int(self._probe[wrong.argmax()])
            earlier, name = self.first(values)[probe].as_py(), self.probes[probe].as_py()
            cells.refuse(
                wrong, column, f"{{}} contradicts {shown(earlier)}, given earlier for probe {name!r}."
            )
        return self.first(values)

    def add_labels(self, cells: Cells) -> None:
        """The cells's truth and enrolled columns, if it has them."""
        truth, enrolled = cells.find("truth"), cells.find("enrolled")
        if truth is not None:
            mates = self.agreed(cells, truth, cells.ids(truth, required=False))
            self.add("truth", mates)
        if enrolled is not None:
            flags = cells.flags(enrolled)
            self.add("enrolled", self.agreed(cells, enrolled, flags))
            if truth is not None:
                wrong = pc.and_(mates.is_valid().take(self._probe), pc.invert(flags.fill_null(True)))
                cells.refuse(wrong, enrolled, "the probe is not enrolled, but its truth names a mate.")

    def batch(self) -> pa.RecordBatch:
        return pa.RecordBatch.from_arrays(self._columns, schema=pa.schema(self._fields))

    def _gallery(self, probe: Ints, candidate: Ints, probes: int) -> Ints | None:
        gallery = np.flatnonzero(np.bincount(candidate))
        # The matrix has a row for every probe, so a matcher that answered few of them stays as lists.
        if not len(probe) or len(probe) != probes * len(gallery) or probes * MAX_MATCHERS < len(self.probes):
            return None
        seen = np.zeros((len(self.probes), len(gallery)), bool)
        seen[probe, np.searchsorted(gallery, candidate)] = True
        # In a shortlist the id -1 is padding; in a gallery it would be a candidate.
        padded = pc.index(self.candidates, "-1").as_py() in gallery
        return gallery if seen.sum() == len(probe) and not padded else None


def check_matcher_count(count: int) -> None:
    if count > MAX_MATCHERS:
        raise InputError(f"There are {count:,} matchers, and the limit is {MAX_MATCHERS}.")
