"""One request to erase ids: how they are recognized, and what has been done so far."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import pyarrow as pa

from streamfuse.arrays import Keys
from streamfuse.batch.ids import id_text, plain_spelling
from streamfuse.errors import InputError
from streamfuse.plugin.correction import Correction
from streamfuse.scoring.kernels.ids import id_keys
from streamfuse.scoring.plan import Plan

ERASED = "[erased]"
MOST_IDS, MOST_CHARACTERS = 1000, 100_000
COUNTS = (
    "probes",
    "answers",
    "labels",
    "corrections",
    "messages",
    "dead_letters",
    "learned",
    "parts_missing",
    "segments_kept",
)
_SMALL_NUMBER = re.compile(r"[0-9]{1,5}")


class Erasure:
    """Where an id belongs, it must match whole. In other text it is found as a word.

    A small number is too easily a count or a lane, so only the `distinctive` ids are looked for there.
    """

    def __init__(self, ids: Iterable[Any], plan: Plan | None = None) -> None:
        self.probes = self.people = _checked(ids)
        if plan and plan.ids == "same":
            self.people |= set(plain_spelling(pa.array(self.probes, pa.string())).to_pylist())
        self.distinctive = sorted(
            (own for own in self.people if not _SMALL_NUMBER.fullmatch(own)), key=len, reverse=True
        )
        self.counts = dict.fromkeys(COUNTS, 0)
        self.sequences: set[int] = set()  # of the erased probes
        self.clean: set[tuple[int, int]] = set()  # the parts that have been gone through

    @cached_property
    def keys(self) -> Keys:
        return id_keys(pa.array(self.people, pa.string()))

    @cached_property
    def _in_text(self) -> re.Pattern[str]:
        quoted = "|".join(re.escape(form(own)[1:-1]) for own in self.people for form in (repr, ascii))
        return re.compile(rf"{_as_words(self.distinctive)}|(?<=['\"])(?:{quoted})(?=['\"])")

    def person(self, given: str | None) -> str | None:
        return ERASED if given in self.people else given

    def is_in(self, text: str) -> bool:
        return self._in_text.search(text) is not None

    def may_be_in(self, text: str) -> bool:
        """Small numbers too, for text whose structure is not known."""
        return re.search(_as_words(self.people), text) is not None

    def text(self, text: str) -> str:
        return self._in_text.sub(ERASED, text)

    def correction(self, old: Correction) -> Correction | None:
        """None if it goes with its probe."""
        new = replace(old, was=self.person(old.was), now=self.person(old.now))
        self.counts["corrections"] += old.probe_id in self.probes or new != old
        return None if old.probe_id in self.probes else new


def _as_words(ids: Iterable[str]) -> str:
    either = "|".join(map(re.escape, ids)) or "(?!)"
    return rf"(?<![^\W_])(?:{either})(?![^\W_])"


def _checked(ids: Iterable[Any]) -> frozenset[str]:
    if isinstance(ids, str | bytes | Mapping) or hasattr(ids, "columns") or not isinstance(ids, Iterable):
        raise InputError("Give the ids to erase as a list.")
    found: set[str] = set()
    for given in ids:
        nested = isinstance(given, bool | list | tuple | Mapping)
        if nested or not (text := id_text(given)) or text == ERASED or re.search("[\ud800-\udfff]", text):
            raise InputError("An id to erase is an integer, or text that is not empty.")
        found.add(text)
        if len(found) > MOST_IDS:
            break
    if not 0 < len(found) <= MOST_IDS or sum(map(len, found)) > MOST_CHARACTERS:
        raise InputError(f"Erase 1 to {MOST_IDS:,} ids at a time, of {MOST_CHARACTERS:,} characters in all.")
    return frozenset(found)
