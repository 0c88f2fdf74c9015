"""The output directory of a file run: new, resumed, or replacing an earlier one."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from streamfuse.errors import StorageError
from streamfuse.runtime.store import files
from streamfuse.runtime.store.reader import StoreReader
from streamfuse.runtime.store.store import Store

REPLACEMENT = ".replacement"
# Moving the earlier database here is the one step that decides for the replacement.
SUPERSEDED = f"{REPLACEMENT}/superseded"


@contextmanager
def run_output(
    directory: Path, open_store: Callable[[Path], Store], *, overwrite: bool, resume: bool
) -> Iterator[Store]:
    """Earlier output is replaced only when asked, and only once the new run has succeeded."""
    if directory.exists() and not directory.is_dir():
        raise StorageError(f"{directory} is a file, but --out names a directory.")
    if (directory / SUPERSEDED).exists():
        with files.lock_directory(directory):
            _move_in(directory)
        overwrite = overwrite and not resume  # the overwrite to be resumed is now complete
    used = _holds_probes(directory)
    if used and not (overwrite or resume):
        raise StorageError(
            f"{directory} holds an earlier run. Choose another --out, replace it with --overwrite, "
            "or continue it with --resume."
        )
    if not (used and overwrite):
        with _store(directory, open_store) as store:
            yield store
        return
    draft = directory / REPLACEMENT
    with files.lock_directory(directory):
        if not resume:
            files.remove_contents(draft)
        with _store(draft, open_store) as store:
            yield store
        (directory / files.DATABASE).replace(directory / SUPERSEDED)
        _move_in(directory)


def _move_in(directory: Path) -> None:
    """It may be killed at any point and called again. The database comes last, to vouch for the rest."""
    draft = directory / REPLACEMENT
    if files.DATABASE not in files.present(directory):
        waiting = files.present(draft)
        if files.SUMMARY in waiting:  # it moves first, so all that the directory holds is old
            files.remove_contents(directory)
        for name in reversed(waiting):
            (draft / name).rename(directory / name)
    (directory / SUPERSEDED).unlink(missing_ok=True)
    _remove_if_unused(draft)


@contextmanager
def _store(directory: Path, open_store: Callable[[Path], Store]) -> Iterator[Store]:
    existed = directory.exists()
    store = open_store(directory)
    try:
        with closing(store):
            yield store
    except BaseException:
        # A run that fails at its first batch leaves nothing in the way of the next try.
        if not store.snapshot.probes:
            files.remove_contents(directory)
            if not existed:
                _remove_if_unused(directory)
        raise


def _holds_probes(directory: Path) -> bool:
    if files.DATABASE not in files.present(directory):
        return False
    with closing(StoreReader.read(directory)) as reader:
        if reader.partitions:  # to replace it would leave the partitions' databases behind
            raise StorageError(f"{directory} belongs to `streamfuse serve`. Choose another --out.")
        return reader.has_stream


def _remove_if_unused(directory: Path) -> None:
    (directory / files.LOCK).unlink(missing_ok=True)
    with suppress(OSError):
        directory.rmdir()
