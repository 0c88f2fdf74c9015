"""The circumstances of some probes, as a method is handed them."""

from collections.abc import Iterable, Iterator

from streamfuse.arrays import AnyArray

# In the name of a context column, it stands for each matcher's name.
EACH_MATCHER = "{matcher}"


class Context(dict[str, AnyArray]):
    """By the names in `context_columns`. Numbers are floats, anything else objects, and NaN is no value."""

    def __missing__(self, name: str) -> AnyArray:
        raise LookupError(f"to read the context {name!r}, name it in context_columns")


def column_names(wanted: Iterable[str], matchers: Iterable[str]) -> Iterator[str]:
    """The input's columns that these names stand for."""
    matchers = tuple(matchers)
    for name in wanted:
        yield from (name.replace(EACH_MATCHER, own) for own in matchers) if EACH_MATCHER in name else [name]
