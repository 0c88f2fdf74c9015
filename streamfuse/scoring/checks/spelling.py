"""Finds ids that are spelled two ways, such as 007 and 7, or makes them one."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamfuse.arrays import Bools, Ints, Keys, Refs, frozen
from streamfuse.batch import views
from streamfuse.batch.gallery import gallery_metadata, gallery_text, parse_gallery
from streamfuse.batch.ids import plain_spelling
from streamfuse.batch.schema import is_dense, is_shortlist
from streamfuse.batch.validate import probe_columns
from streamfuse.errors import InputError
from streamfuse.scoring.gallery_index import GalleryIndex
from streamfuse.scoring.kernels.ids import Text
from streamfuse.scoring.kernels.spelling import NOT_ASCII, summarize_ids

LABELS = "the labels"

Mates = Mapping[str, Mapping[str, float]]  # each probe's mates, with their grades


class Twins(NamedTuple):
    """Two ids with one plain spelling, and who gave each."""

    one: str
    owner: str
    other: str
    other_owner: str

    def refusal(self) -> InputError:
        return InputError(
            f"The id {self.one!r:.80} of {self.owner} and {self.other!r:.80} of {self.other_owner} differ "
            'only in spelling. Set ids to "same" if they are one candidate (--ids same), or to "different" '
            "if they are two (--ids different)."
        )


def never_meet(name: str, example: str, other: str, other_example: str) -> InputError:
    return InputError(
        f"The matchers {name!r} and {other!r} have no candidate in common: one has ids such as "
        f"{example!r:.80} and the other such as {other_example!r:.80}. Give both the same ids; a gallery "
        'turns positions into names. If they search different galleries, set ids to "different" '
        "(--ids different)."
    )


def twins_among(sources: dict[str, set[str]]) -> Iterator[Twins]:
    """A source that has both tells them apart on purpose."""
    owners = {entry: owner for owner, ids in reversed(sources.items()) for entry in sorted(ids)}
    groups: dict[str, list[str]] = {}
    for entry, plain in zip(owners, plain_spelling(pa.array(owners, pa.string())).to_pylist(), strict=True):
        groups.setdefault(plain, []).insert(0, entry)
    for group in groups.values():
        for one, other in combinations(group, 2):
            if not any(one in ids and other in ids for ids in sources.values()):
                yield Twins(one, owners[one], other, owners[other])


def summarized(ids: pa.Array, refs: Refs) -> tuple[Keys, Keys]:
    """The loose key of each ref, and the forms of the ids along the last axis."""
    rows = frozen(np.ascontiguousarray(refs.reshape(-1, refs.shape[-1])))
    loose, forms = np.empty(rows.shape, np.uint64), np.empty(len(rows), np.uint64)
    summarize_ids(Text.of(ids), rows, loose, forms)
    if (wide := loose == NOT_ASCII).any():
        distinct = ids.take(rows[wide]).dictionary_encode()
        plain = plain_spelling(distinct.dictionary).to_pylist()
        escaped = pa.array([text.encode("ascii", "backslashreplace") for text in plain], pa.string())
        loose[wide] = loose_keys(escaped)[np.asarray(distinct.indices)]
    return loose.reshape(refs.shape), forms.reshape(refs.shape[:-1])


def loose_keys(ids: pa.Array) -> Keys:
    return summarized(ids, np.arange(len(ids), dtype=np.int32)[:, None])[0][:, 0]


@lru_cache(maxsize=4)
def by_loose_key(index: GalleryIndex) -> tuple[Keys, Ints]:
    """The galleries' loose keys in order, and the ref of each."""
    keys = loose_keys(index.pool.ids)
    refs = np.argsort(keys)
    return keys[refs], refs


def alike_in(index: GalleryIndex, loose: Keys) -> Ints:
    """The refs of the galleries' ids that have one of these loose keys."""
    known, refs = by_loose_key(index)
    starts, stops = known.searchsorted(loose), known.searchsorted(loose, "right")
    return np.concatenate([refs[:0], *(refs[starts[n] : stops[n]] for n in np.flatnonzero(stops > starts))])


@lru_cache(maxsize=4)
def check_galleries(index: GalleryIndex, matchers: tuple[str, ...]) -> None:
    """Dense matchers show all of their ids at once, so one look settles whether they fit together."""
    distinct = {id(index.galleries[name]): name for name in reversed(matchers) if name in index.galleries}
    if len(names := sorted(distinct.values(), key=matchers.index)) < 2:
        return
    has = np.array([index.galleries[name].column_of_ref[:-1] >= 0 for name in names])
    partial = np.flatnonzero(~has.all(axis=0))
    _, group, sizes = np.unique(
        loose_keys(index.pool.ids.take(partial)), return_inverse=True, return_counts=True
    )
    alike = partial[sizes[group] > 1]
    sources = {
        repr(name): set(index.pool.ids.take(alike[own[alike]]).to_pylist())
        for name, own in zip(names, has, strict=True)
    }
    for twins in twins_among(sources):
        raise twins.refusal()
    reached = has[0]
    for _ in names:
        met = (has & reached).any(axis=1)
        reached = has[met].any(axis=0)
    if not met.all():
        one, other = (index.pool.ids[int(has[row].argmax())].as_py() for row in (0, met.argmin()))
        raise never_meet(names[0], one, names[met.argmin()], other)


def in_plain_spelling(batch: pa.RecordBatch) -> pa.RecordBatch:
    """The same batch, with every candidate and label in its plain spelling."""
    for place, field in enumerate(batch.schema):
        column = batch[place]
        if field.name == "truth":
            column = plain_spelling(probe_columns(batch)["truth"])
        elif is_shortlist(field.type):
            lists, scores = views.shortlists(column), pc.struct_field(column.flatten(), "score")
            fields = [pa.field("id", pa.string()), field.type.value_type["score"].with_nullable(True)]
            entries = pa.StructArray.from_arrays([plain_spelling(lists.ids), scores], fields=fields)
            column = pa.LargeListArray.from_arrays(lists.offsets, entries, mask=column.is_null())
        elif is_dense(field.type) and (text := gallery_text(batch.schema, field.name)):
            gallery = _plain_gallery(text, field.type.list_size, field.name)
            field = field.with_metadata({**(field.metadata or {}), **gallery})
        batch = batch.set_column(place, field.with_type(column.type), column)
    return batch


def in_any_spelling(index: GalleryIndex, ids: pa.Array) -> Bools:
    """Which of these ids a gallery holds, spelled this way or another."""
    found = index.pool.find(ids) >= 0
    if len(others := np.flatnonzero(~found)):
        alike = alike_in(index, loose_keys(ids.take(others)))
        found[others] = pc.is_in(plain_spelling(ids.take(others)), plain_spelling(index.pool.ids.take(alike)))
    return found


def check_late_labels(results: pa.RecordBatch, truth: pa.Array, ids: str | None) -> pa.Array:
    """The labels of these results, as they are to be stored. Only the winner is left to compare with."""
    if ids == "same":
        return plain_spelling(truth)
    if ids is None:
        winners = pc.list_element(pc.list_slice(results["candidates"], 0, 1, return_fixed_size_list=True), 0)
        alike = pc.and_(
            pc.not_equal(winners, truth), pc.equal(plain_spelling(winners), plain_spelling(truth))
        )
        for row in pc.indices_nonzero(alike).to_pylist():
            if (label := truth[row].as_py()) not in results["candidates"][row].as_py():
                raise Twins(winners[row].as_py(), "the matchers", label, LABELS).refusal()
    return truth


def as_spelled(mates: Mates | None, ids: str | None) -> Mates | None:
    """Judgements in the spelling that candidates have under this setting."""
    if mates is None or ids != "same":
        return mates
    given = list({mate for own in mates.values() for mate in own})
    plain = dict(zip(given, plain_spelling(pa.array(given, pa.string())).to_pylist(), strict=True))
    return {probe: {plain[mate]: grade for mate, grade in own.items()} for probe, own in mates.items()}


@lru_cache(maxsize=8)
def _plain_gallery(text: bytes, size: int, matcher: str) -> dict[bytes, bytes]:
    return gallery_metadata(plain_spelling(parse_gallery(text, size, matcher)).to_pylist())
