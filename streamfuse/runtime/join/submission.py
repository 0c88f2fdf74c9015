"""What one producer sends at one time."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import pyarrow as pa

from streamfuse.arrays import Keys
from streamfuse.batch.gallery import gallery_text
from streamfuse.batch.schema import is_dense
from streamfuse.runtime.join.digests import digests, gallery_keys

Digests: TypeAlias = dict[str, int]  # of one probe, by matcher
SubmittedRow: TypeAlias = tuple["Submission", int]


@dataclass(frozen=True, eq=False)
class Submission:
    """A validated batch with some of the matchers. A row has scores of the matchers in its `digests`."""

    batch: pa.RecordBatch
    matchers: tuple[str, ...]
    ids: list[str]
    digests: list[Digests]

    @classmethod
    def of(
        cls,
        batch: pa.RecordBatch,
        matchers: Mapping[str, Keys | None],
        given: Sequence[Collection[str]] | None = None,
    ) -> "Submission":
        """`matchers` is from `galleries`. `given` names each row's matchers, if rows differ in that."""
        ids = batch["probe_id"].cast(pa.string()).to_pylist()
        rows: list[Digests] = [{} for _ in ids]
        for name, gallery in matchers.items():
            for number, digest in enumerate(digests(batch[name], gallery)):
                if given is None or name in given[number]:
                    rows[number][name] = digest
        return cls(batch, tuple(matchers), ids, rows)

    @cached_property
    def details(self) -> list[str]:
        """The columns that say something about the probes themselves: labels, time and context."""
        return [name for name in self.batch.schema.names if name not in ("probe_id", *self.matchers)]

    @cached_property
    def has_details(self) -> bool:
        return any(self.batch[name].null_count < len(self.ids) for name in self.details)

    def without_details(self) -> "Submission":
        return replace(self, batch=self.batch.select(["probe_id", *self.matchers]))

    def take(self, rows: Sequence[int], matchers: Iterable[str] = ()) -> pa.RecordBatch:
        """These rows, with only these matchers."""
        return self.batch.select(["probe_id", *self.details, *matchers]).take(pa.array(rows, pa.int64()))


def galleries(schema: pa.Schema, matchers: Iterable[str]) -> dict[str, Keys | None]:
    """For each of these columns, what its digests need. It holds for every batch of the schema."""
    kinds = {name: schema.field(name).type for name in matchers}
    return {
        name: gallery_keys(gallery_text(schema, name), kind.list_size, name) if is_dense(kind) else None
        for name, kind in kinds.items()
    }


def suppliers(sources: Iterable[SubmittedRow]) -> Iterator[tuple[Submission, int, frozenset[str]]]:
    """Of the rows sent for one probe, each that is the first with some matchers, and those matchers."""
    seen: set[str] = set()
    for submission, row in sources:
        if first := submission.digests[row].keys() - seen:
            seen |= first
            yield submission, row, frozenset(first)
