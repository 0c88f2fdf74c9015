"""The monitor's state as rows, one or more for each field, so that a commit writes only what changed."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from streamfuse.monitor.state import decode_state, encode_state
from streamfuse.plugin import State

PAGE_BYTES = 4000  # what one of SQLite's pages holds

# By a field's path and a page number. Page 0 is JSON: a table's keys, an array's layout, or a value.
Pages = dict[tuple[str, int], bytes]


def to_pages(state: State) -> Pages:
    return dict(_pages(state, ""))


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


def _pages(value: Any, path: str) -> Iterator[tuple[tuple[str, int], bytes]]:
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
