"""Where a stream, or one of its partitions, is stored."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path


@dataclass(frozen=True)
class Location:
    """`out` is a folder or a `pyarrow.fs` URI. `database` is a PostgreSQL URL, or None for SQLite.

    A partitioned stream has a store for each `partition`, and one of its own, whose `partition` is None.
    """

    out: str
    database: str | None = field(default=None, repr=False)
    partition: int | None = None

    @classmethod
    def of(cls, place: "Location | os.PathLike[str]") -> "Location":
        return place if isinstance(place, Location) else cls(os.fspath(place))

    def of_partition(self, number: int | None) -> "Location":
        return replace(self, partition=number)

    @property
    def local(self) -> Path | None:
        """`out`, if it is a folder of this machine."""
        return None if "://" in self.out else Path(self.out)

    @property
    def home(self) -> str:
        """The folder of this store's logs and summary, within `out`."""
        return "" if self.partition is None else f"partitions/{self.partition}"

    @property
    def results(self) -> str:
        """The folder of its Parquet files, within `out`."""
        return "results" if self.partition is None else f"results/partition-{self.partition}"
