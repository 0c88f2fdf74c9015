"""Which of a source's partitions one of the stream's partitions reads."""

from typing import NamedTuple

from streamfuse.batch.keys import partition_of
from streamfuse.plugin import Source


class Share(NamedTuple):
    number: int | None  # None in a stream without partitions
    partitions: int

    def owns(self, name: str) -> bool:
        """Each has one owner, who counts its messages and sets the bad ones aside."""
        home = int(name) % self.partitions if name.isdecimal() else partition_of(name, self.partitions)
        return home == (self.number or 0)

    def reads(self, source: Source, name: str) -> bool:
        """A label does not say where its probe went, so everyone reads them all."""
        return source.carries == "labels" or self.owns(name)
