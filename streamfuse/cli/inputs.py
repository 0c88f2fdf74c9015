"""The options that say which files to read, and how."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from streamfuse.cli.options import METHOD

if TYPE_CHECKING:
    from streamfuse.connectors.files.source import Source
    from streamfuse.plugin.registry import Registry
    from streamfuse.scoring.settings import Settings


class Edge(StrEnum):
    rows = "rows"
    columns = "columns"


@dataclass(frozen=True, kw_only=True)
class InputOptions:
    inputs: Annotated[
        list[Path],
        Argument(metavar="INPUT", help="Score files: Arrow, Parquet, matrices, comparison tables and more."),
    ]
    probes: Annotated[Edge | None, Option(help="Where a matrix has its probes. Default: rows.")] = None
    truth: Annotated[
        str | None,
        Option(
            metavar="FILE|same-id",
            help="A probe_id,truth table, trials or judgements; or same-id if a mate has its probe's id.",
        ),
    ] = None
    format: Annotated[
        str | None,
        Option(metavar=METHOD, help="The reader for every input. Default: by each file's content."),
    ] = None
    batch_size: Annotated[
        int | None,
        Option(metavar="PROBES", min=1, help="Default: 16 MiB or more. Results do not depend on it."),
    ] = None

    def open(
        self, registry: "Registry", settings: "Settings | None" = None, searches: bool = False
    ) -> "Source":
        """`searches` says that the command takes every probe for a search."""
        from streamfuse.connectors.files.claims import check_searches
        from streamfuse.connectors.files.source import open_source

        source = open_source(
            self.inputs,
            registry,
            probes=self.probes,
            truth=self.truth,
            batch_size=self.batch_size,
            format=self.format,
            ids=settings.ids if settings else None,
        )
        if searches and settings:
            check_searches(source, "normalizer" in settings.model_fields_set)
        return source
