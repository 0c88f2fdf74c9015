"""What all readers need of a file: its name, its first bytes, its identity, and its place in a message."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from streamfuse.errors import InputError
from streamfuse.plugin import Reader
from streamfuse.plugin.method import blamed

COMPRESSED = (".gz", ".bz2", ".zst", ".lz4")

# For whatever has to be read whole: a text file, or files whose probes come in different orders.
MAX_LOADED_BYTES = 2**30

# Past this size, a file is known by its size and time alone.
HASHED_BYTES = 64 * 2**20


class PlacedError(InputError):
    """Its message already begins with the file."""


@contextmanager
def reading(place: object) -> Iterator[None]:
    """Whatever is wrong with the file comes out as one InputError that names it."""
    try:
        yield
    except PlacedError:
        raise
    except UnicodeDecodeError as error:
        raise PlacedError(f"{place}: Its text is not UTF-8. Save it again as UTF-8.") from error
    except (InputError, OSError, pa.ArrowException) as error:
        raise PlacedError(f"{place}: {getattr(error, 'strerror', None) or str(error).strip()}") from error


@contextmanager
def reading_with(reader: Reader, place: object) -> Iterator[None]:
    """What `reading` reports is the file's fault; anything else is the reader's."""
    refusal = None
    with blamed(reader):
        try:
            with reading(place):
                yield
        except PlacedError as error:
            refusal = error
    if refusal:
        raise refusal


def check_path(path: Path) -> None:
    path.stat()
    if not (path.is_file() or path.is_dir()):
        raise InputError("It is a pipe or a device, and input is read more than once. Save it as a file.")


def begins_with(path: Path, *signatures: bytes) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(16).startswith(signatures)


def refuse_foreign(path: Path) -> None:
    if begins_with(path, b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        raise InputError("It is a workbook or an archive. Save the scores as CSV, or unpack them.")


def matcher_name(path: Path) -> str:
    return Path(path.stem).stem if path.suffix in COMPRESSED else path.stem


def stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def identity(path: Path) -> str:
    if path.is_dir():
        return str([(str(file.relative_to(path)), stamp(file)) for file in sorted(path.rglob("*"))])
    if path.stat().st_size > HASHED_BYTES:
        return str(stamp(path))
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_loadable(size: int) -> None:
    if size > MAX_LOADED_BYTES:
        raise InputError(
            f"A file of this form is read whole, and the limit is {MAX_LOADED_BYTES:,} bytes. "
            "Arrow and Parquet files with one row per probe have no limit."
        )
