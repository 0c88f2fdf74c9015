"""Tells apart matchers and columns that have one name in several files."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice, takewhile
from pathlib import Path

import pyarrow.compute as pc

from streamfuse.connectors.files.join.chunks import EditedChunk
from streamfuse.connectors.files.paths import matcher_name
from streamfuse.connectors.files.score_file import ScoreFile
from streamfuse.connectors.files.tables.headings import key

# Such folders hold one matcher's scores for other probes, even if the ids are the same.
SPLIT = re.compile(r"(?i)(dev|eval|test|train(ing)?|val(id|idation)?|fold|split|part|session|day|)[-_ ]?\d*")

# Such a column describes a file's matcher, so joined files need not agree on it as on a probe's context.
ABOUT_MATCHER = re.compile(r"tag|run(id|name)?|system|model|method|algorithm|(note|remark|comment)s?")


def named_after_folders(files: Mapping[Path, ScoreFile]) -> list[ScoreFile]:
    """As in arcface/scores.csv facenet/scores.csv. Files for other probes keep their name."""
    tables = {path: file for path, file in files.items() if file.in_memory or file.positional}
    folders = {}
    for path, file in tables.items():
        rivals = [
            other
            for other in tables
            if other != path and matcher_name(other) == matcher_name(path) and _overlap(file, tables[other])
        ]
        group = [path, *rivals]
        if rivals and not any(SPLIT.fullmatch(_differing_folders(each, group)) for each in group):
            folders[path] = _differing_folders(path, group)

    def names(path: Path, folder: str) -> dict[str, str]:
        file = files[path]
        crowded = any(
            other != path and folders[other] == folder and _share_probes(file, files[other])
            for other in folders
        )
        # A name that says "distance" is all that keeps such scores from being misread.
        alone = len(file.matchers) == 1 and not crowded and not re.search(r"(?i)dis[ts]", file.matchers[0])
        return {name: folder if alone else f"{folder}-{name}" for name in file.matchers}

    return [
        _renamed(file, names(path, folders[path])) if path in folders else file
        for path, file in files.items()
    ]


def with_own_notes(file: ScoreFile) -> ScoreFile:
    """For a file that is to be joined: `model` becomes `model.MATCHER`."""
    columns = [name for chunk in islice(file.chunks(False), 1) for name in chunk.schema.names]
    notes = [name for name in columns if name not in file.matchers and ABOUT_MATCHER.fullmatch(key(name))]
    return _renamed(file, {name: f"{name}.{file.matchers[0]}" for name in notes}) if notes else file


def _overlap(one: ScoreFile, other: ScoreFile) -> bool:
    return set(one.matchers) == set(other.matchers) and _share_probes(one, other)


def _share_probes(one: ScoreFile, other: ScoreFile) -> bool:
    fewer, more = sorted((one.ids(), other.ids()), key=len)
    return bool(2 * pc.is_in(fewer, more).true_count > len(fewer))


def _differing_folders(path: Path, group: Sequence[Path]) -> str:
    paths = [each.absolute().parent.parts for each in (path, *group)]
    start = _shared(paths)
    end = _shared([parts[start:][::-1] for parts in paths])
    return "-".join(paths[0][start : len(paths[0]) - end]) or paths[0][-1]


def _shared(paths: Sequence[Sequence[str]]) -> int:
    return len(list(takewhile(lambda parts: len(set(parts)) == 1, zip(*paths, strict=False))))


def _renamed(file: ScoreFile, names: dict[str, str]) -> ScoreFile:
    return replace(
        file,
        matchers=tuple(names.get(name, name) for name in file.matchers),
        chunks=lambda ids_only: (EditedChunk(chunk, names=names) for chunk in file.chunks(ids_only)),
    )
