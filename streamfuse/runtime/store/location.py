"""Where a stream, or one of its partitions, is stored."""

import os
import re
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

# An S3 secret may hold a slash, and a bucket's name no colon. Elsewhere a colon may begin a port.
_URI = re.compile(
    r"(?P<scheme>(?P<s3>s3)|[a-z][\w+.-]*)://(?:(?P<user>[^/:@]*):(?P<secret>(?(s3).*|[^/]*))@)?"
    r"(?P<path>[^?]*)\??(?P<query>.*)",
    re.IGNORECASE | re.DOTALL,
)


class Uri(NamedTuple):
    scheme: str
    user: str | None
    secret: str | None
    path: str
    query: str


@dataclass(frozen=True, repr=False)
class Location:
    """`out` is a folder or a `pyarrow.fs` URI. `database` is a PostgreSQL URL, or None for SQLite.

    A partitioned stream has a store for each `partition`, and one of its own, whose `partition` is None.
    Either address may hold a secret, so show a location only by `str` or `repr`.
    """

    out: str
    database: str | None = None
    partition: int | None = None

    @classmethod
    def of(cls, place: "Location | os.PathLike[str]") -> "Location":
        return place if isinstance(place, Location) else cls(os.fspath(place))

    def of_partition(self, number: int | None) -> "Location":
        return replace(self, partition=number)

    @property
    def uri(self) -> Uri | None:
        if not (found := _URI.fullmatch(self.out)):
            return None
        return Uri(found["scheme"].lower(), *found.group("user", "secret", "path", "query"))

    @property
    def local(self) -> Path | None:
        """`out`, if it is a folder of this machine."""
        if (uri := self.uri) is None:
            return Path(self.out)
        return Path(unquote(uri.path.removeprefix("localhost"))) if uri.scheme == "file" else None

    @property
    def root(self) -> str:
        """`out` without credentials and options."""
        if (local := self.local) or (uri := self.uri) is None:
            return str(local)
        return f"{uri.scheme}://{re.sub('/+', '/', unquote(uri.path)).rstrip('/')}"

    @property
    def canonical(self) -> str:
        """The same for every spelling of `out`."""
        return str(self.local.resolve()) if self.local else self.root

    @property
    def schema(self) -> str:
        """This store's in PostgreSQL."""
        name = f"streamfuse_{sha256(self.canonical.encode()).hexdigest()[:20]}"
        return name if self.partition is None else f"{name}_{self.partition}"

    @property
    def home(self) -> str:
        """The folder of this store's logs and summary, within `out`."""
        return "" if self.partition is None else f"partitions/{self.partition}"

    @property
    def results(self) -> str:
        """The folder of its Parquet files, within `out`."""
        return "results" if self.partition is None else f"results/partition-{self.partition}"

    def __str__(self) -> str:
        return f"{self.root}/{self.home}" if self.home else self.root

    def __repr__(self) -> str:
        return f"<Location {self}{' in PostgreSQL' if self.database else ''}>"
