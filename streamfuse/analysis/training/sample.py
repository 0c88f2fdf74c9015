"""A fair sample of bounded size that does not depend on how the stream was cut into batches."""

import numpy as np

from streamfuse.arrays import AnyArray, Bools, Keys


class HashSample:
    """Keeps the `size` items with the lowest tickets. A ticket is a hash of what the item is."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.last_ticket = np.uint64(np.iinfo(np.uint64).max)
        self._parts: list[tuple[AnyArray, ...]] = []
        self._held = 0

    def wants(self, tickets: Keys) -> Bools:
        return tickets <= self.last_ticket

    def add(self, tickets: Keys, *columns: AnyArray) -> None:
        self._parts.append((tickets, *columns))
        self._held += len(tickets) + 1  # an empty part takes room too
        if self._held > 2 * self.size:
            self.items()

    def items(self) -> tuple[AnyArray, ...]:
        """The tickets and each column, in ticket order."""
        columns = [np.concatenate(parts) for parts in zip(*self._parts, strict=True)]
        kept = np.argsort(columns[0], kind="stable")[: self.size]
        self._parts, self._held = [tuple(column[kept] for column in columns)], len(kept)
        if len(kept) == self.size:
            self.last_ticket = columns[0][kept[-1]]
        return self._parts[0]
