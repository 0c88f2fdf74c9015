"""The monitor's state as rows, one or more for each field, so that a commit writes only what changed."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from streamfuse.arrays import AnyArray
from streamfuse.monitor.state import decode_state, encode_state
from streamfuse.plugin import State

PAGE_BYTES = 4000  # what one of SQLite's pages holds

# By a field's path and a page number. Page 0 is JSON: a table's keys, an array's layout, or a value.
Key = tuple[str, int]


def changed_pages(old: State | None, new: State) -> dict[Key, bytes | None]:
    """What to write so that the rows of one state become those of another. None stands for a deletion."""
    return dict(_pages(new, "") if old is None else _changes(old, new, ""))


def from_pages(rows: Iterable[tuple[str, int, bytes]]) -> State:
    """The rows of each field must be in order."""
    fields: dict[str, list[bytes]] = defaultdict(list)
    for path, _, content in rows:
        fields[path].append(content)

    def read(path: str) -> Any:
        head, *pages = fields[path]
        found = decode_state(head.decode())
        if "keys" in found:
            return {key: read(_child(path, key)) for key in found["keys"]}
        if "dtype" in found:
            return np.frombuffer(b"".join(pages), found["dtype"]).reshape(found["shape"]).copy()
        return found["value"]

    state: State = read("")
    return state


def _changes(old: Any, new: Any, path: str) -> Iterator[tuple[Key, bytes | None]]:
    if isinstance(old, dict) and isinstance(new, dict) and list(old) == list(new):
        for key, item in new.items():
            if item is not old[key]:
                yield from _changes(old[key], item, _child(path, key))
    elif _are_alike(old, new):
        yield from (((path, number), content) for number, content in _differing(old, new))
    else:
        earlier, later = dict(_pages(old, path)), dict(_pages(new, path))
        yield from ((key, later.get(key)) for key in earlier | later if earlier.get(key) != later.get(key))


def _are_alike(old: Any, new: Any) -> bool:
    arrays = isinstance(old, np.ndarray) and isinstance(new, np.ndarray)
    return arrays and old.dtype == new.dtype and old.shape == new.shape


def _differing(old: AnyArray, new: AnyArray) -> Iterator[tuple[int, bytes]]:
    whole, rest = divmod(new.nbytes, PAGE_BYTES)
    if whole:
        old, new = (np.ascontiguousarray(own).ravel().view(np.uint8) for own in (old, new))
        before, after = (own[: whole * PAGE_BYTES].view(np.uint64).reshape(whole, -1) for own in (old, new))
        for page in np.flatnonzero((before != after).any(axis=1)).tolist():
            yield page + 1, after[page].tobytes()
        old, new = old[whole * PAGE_BYTES :], new[whole * PAGE_BYTES :]
    if rest and old.tobytes() != (content := new.tobytes()):
        yield whole + 1, content


def _pages(value: Any, path: str) -> Iterator[tuple[Key, bytes]]:
    if isinstance(value, dict):
        yield (path, 0), json.dumps({"keys": list(value)}).encode()
        for key, item in value.items():
            yield from _pages(item, _child(path, key))
    elif isinstance(value, np.ndarray):
        yield (path, 0), f'{{"dtype":"{value.dtype.str}","shape":{list(value.shape)}}}'.encode()
        content = value.tobytes()
        for number, start in enumerate(range(0, len(content), PAGE_BYTES), 1):
            yield (path, number), content[start : start + PAGE_BYTES]
    else:
        yield (path, 0), encode_state({"value": value}).encode()


def _child(path: str, key: str) -> str:
    return f"{path}/{key.replace('~', '~0').replace('/', '~1')}"  # as in a JSON pointer
