"""What all readers need of a file: its name, its first bytes, its identity, and its place in a message."""

import hashlib
import re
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


# Files that no reader takes, by how they begin, with what to do.
FOREIGN = {
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "a workbook or a zip archive. Save the scores as CSV, or unpack them",
    rb".{257}ustar": "a tar archive. Unpack it, and name the files in it",
    rb"MATLAB 7\.3": "a MATLAB 7.3 file, which is HDF5. Save it again with save(..., '-v7')",
    rb"\x89HDF": "an HDF5 file. Save each matrix of scores as .npy",
    rb"[SD]2\r?\n.*\n.*\nM[FB] ": "an OpenBR (NIST BEE) matrix or mask. Save the scores as CSV or .npy",
    rb"\x80[\x02-\x05]": "a Python pickle, which is never loaded. Save the scores as Parquet or .npy",
    rb"\xfd7zXZ|7z\xbc\xaf|\x1f\x8b|BZh\d1AY|\x28\xb5\x2f\xfd": (
        f"compressed. Unpack it: that is done only for names that end in {', '.join(COMPRESSED)}"
    ),
}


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
        # Shared code names an option without knowing whose it is.
        raise PlacedError(str(refusal).replace("--format NAME:", f"--format {reader.name}:")) from refusal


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
    if not path.is_file():
        return
    with pa.input_stream(path) as file:
        head = file.read(2**12)
    for signature, what in FOREIGN.items():
        if re.match(signature, head, re.DOTALL):
            raise InputError(f"It is {what}.")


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
