"""NIST's Biometric Scores Set, release 1, as it is laid out in NIST's own download."""

from pathlib import Path
from typing import ClassVar
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa

from streamfuse.arrays import Floats
from streamfuse.batch.build import make_batch
from streamfuse.connectors.files.join.combine import combine
from streamfuse.connectors.files.paths import check_loadable, reading
from streamfuse.connectors.files.score_file import in_memory
from streamfuse.connectors.files.tables.cells import Cells
from streamfuse.connectors.files.tables.layout import read_text
from streamfuse.errors import InputError
from streamfuse.plugin import LoadedFile, Reader

SETS, SIMS = Path("sets/dos"), Path("sims/dos")


class Bssr1Reader(Reader):
    """The folder of a BSSR1 set, which holds sets/ and sims/, or one matcher's folder under sims/dos."""

    name: ClassVar[str] = "bssr1"
    fallback: ClassVar[bool] = True

    @classmethod
    def recognizes(cls, path: Path) -> bool:
        return _root(path) is not None

    def read(self, path: Path) -> LoadedFile:
        root, chosen = _root(path), path.resolve()
        if root is None:
            raise InputError(f"It is not a folder that holds {SETS} and {SIMS}.")
        files = []
        for users in sorted((root / SETS).rglob("users.xml")):
            # Where each finger has its own lists, sets/dos/li goes with sims/dos/li.
            sims = root / SIMS / users.parent.relative_to(root / SETS)
            names, people = _signatures(users)
            _, gallery = _signatures(users.with_name("enrollees.xml"))
            for folder in (sims, *sorted(sims.glob("*/")), *sorted(sims.glob("*/*/"))):
                if folder.is_relative_to(chosen) and any((folder / name).is_file() for name in names):
                    check_loadable(len(names) * len(gallery) * 8)
                    scores = np.stack([_similarities(folder / name, len(gallery)) for name in names])
                    matcher = "-".join(folder.relative_to(root / SIMS).parts) or root.name
                    batch = _batch(names, people, gallery, {matcher: scores})
                    files.append(in_memory(folder, LoadedFile(batch)))
        if not files:
            raise InputError(f"No folder under {SIMS} holds the files that a users.xml names.")
        return LoadedFile(pa.concat_batches([chunk.load() for chunk in combine(files).chunks(False)]))


def _root(path: Path) -> Path | None:
    if not path.is_dir():
        return None
    folders = (path.resolve(), *path.resolve().parents)
    return next((folder for folder in folders if (folder / SETS).is_dir() and (folder / SIMS).is_dir()), None)


def _signatures(path: Path) -> tuple[list[str], list[str]]:
    """File names and subject ids."""
    with reading(path):
        try:
            elements = ElementTree.parse(path).findall(".//{*}signature")
        except (ElementTree.ParseError, LookupError, ValueError) as error:
            raise InputError(f"It is not valid XML: {error}.") from error
        names, people = ([element.get(key, "") for element in elements] for key in ("name", "subject_id"))
        if not elements or "" in names or "" in people:
            raise InputError("It must list signature elements, each with a name and a subject_id.")
        if any(Path(name).is_absolute() or ".." in Path(name).parts for name in names):
            raise InputError("A signature's name leads out of the set's folder.")
    return names, people


def _similarities(path: Path, count: int) -> Floats:
    """A banner, the count, a score on each line, and a footer."""
    with reading(path):
        lines = read_text(path).decode().replace(" ", "").rstrip().split("\n")
        if len(lines) != count + 3 or lines[1] != str(count):
            raise InputError(
                f"Expected a banner, the count {count}, {count} scores and a footer, but there are "
                f"{len(lines):,} lines and the second is {lines[1:2]}."
            )
        scores: Floats = Cells([""], [pa.array(lines[2:-1])], np.arange(count) + 3).scores([0])[0]
        return scores


def _batch(
    names: list[str], people: list[str], gallery: list[str], scores: dict[str, Floats]
) -> pa.RecordBatch:
    enrolled = set(gallery)
    return make_batch(
        people if len(set(people)) == len(people) else names,
        scores,
        gallery=gallery,
        truth=[person if person in enrolled else None for person in people],
        enrolled=[person in enrolled for person in people],
    )
