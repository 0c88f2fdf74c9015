"""MATLAB's .mat files, up to version 7."""

from math import prod
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np

from streamfuse.arrays import AnyArray
from streamfuse.batch.build import make_batch
from streamfuse.connectors.files.paths import begins_with, check_loadable, matcher_name
from streamfuse.connectors.files.readers.trials import class_of, numbered_trials
from streamfuse.errors import InputError, suggest
from streamfuse.plugin import LoadedFile, Reader


class MatReader(Reader):
    """A MATLAB file with a matrix of scores, or with a vector of genuine and one of impostor scores."""

    name: ClassVar[str] = "mat"
    fallback: ClassVar[bool] = True

    probes: Literal["rows", "columns"] = "rows"

    # Variables: the matrices, with commas between them, and the ids along each edge.
    scores: str | None = None
    probe_ids: str | None = None
    gallery: str | None = None

    @classmethod
    def recognizes(cls, path: Path) -> bool:
        return begins_with(path, b"MATLAB 5.0")

    def read(self, path: Path) -> LoadedFile:
        variables = _variables(path)
        numeric = {name: own for name, own in variables.items() if own.dtype.kind in "fiu" and own.ndim == 2}
        found = [name for name, own in numeric.items() if min(own.shape) > 1]
        classes = {side[0]: own.ravel() for name, own in numeric.items() if (side := class_of(name))}
        if not self.scores and not found and len(classes) == 2 == sum(map(bool, map(class_of, numeric))):
            genuine = np.repeat(list(classes), list(map(len, classes.values())))
            scores = np.concatenate(list(classes.values()), dtype=np.float64)
            order = np.argsort(~genuine, kind="stable")
            return numbered_trials(genuine[order], {matcher_name(path): scores[order]})
        if not self.scores and len(found) != 1:
            raise InputError(
                f"It holds {len(found)} matrices of numbers. Name those that are scores with "
                f"--format mat:scores=A,B. Its variables are: {', '.join(variables) or 'none'}."
            )
        names = self.scores.split(",") if self.scores else found
        matrices = [_variable(numeric, name) for name in names]
        matrices = [own.T if self.probes == "columns" else own for own in matrices]
        if len({own.shape for own in matrices}) > 1:
            raise InputError(f"The shapes of {self.scores} differ.")
        probes, gallery = (
            _ids(variables, name or usual * (usual in variables), size)
            for name, usual, size in zip(
                (self.probe_ids, self.gallery), ("probe_ids", "gallery"), matrices[0].shape, strict=True
            )
        )
        matchers = dict(zip(names if len(names) > 1 else [matcher_name(path)], matrices, strict=True))
        positional = not self.probe_ids and "probe_ids" not in variables
        return LoadedFile(make_batch(probes, matchers, gallery=gallery), positional=positional)


def _variables(path: Path) -> dict[str, AnyArray]:
    from scipy.io import loadmat, whosmat

    try:
        size = sum(8 * prod(shape) for _, shape, _ in whosmat(path))
        check_loadable(size)
        return {name: own for name, own in loadmat(path).items() if isinstance(own, np.ndarray)}
    except (InputError, MemoryError):
        raise
    except Exception as error:  # SciPy has no error of its own for a damaged file
        raise InputError(f"It is not a whole MATLAB file of version 7 or earlier: {error}.") from error


def _variable(variables: dict[str, AnyArray], name: str) -> AnyArray:
    if name not in variables:
        raise InputError(f"There is no such variable as {name!r}. {suggest(name, variables)}")
    return variables[name]


def _ids(variables: dict[str, AnyArray], name: str, size: int) -> list[str]:
    """Without a variable, positions as MATLAB counts them: from 1."""
    if not name:
        return [str(position + 1) for position in range(size)]
    ids = [_id(np.ravel(entry), name) for entry in _variable(variables, name).ravel()]
    if len(ids) != size:
        raise InputError(f"The variable {name!r} has {len(ids):,} ids for {size:,}. Check --probes.")
    return ids


def _id(entry: Any, name: str) -> str:
    """MATLAB keeps whole numbers as floats, and pads the rows of a character array."""
    if len(entry) == 1 and entry.dtype.kind == "U":
        return str(entry[0]).rstrip()
    if len(entry) == 1 and entry.dtype.kind in "fiu" and float(entry[0]).is_integer():
        return str(int(entry[0]))
    raise InputError(f"The ids in {name!r} must be text or whole numbers.")
