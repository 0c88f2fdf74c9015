"""Readers of score files. The built-in ones load through an entry point, like anyone else's."""

from streamfuse.plugin import Reader, hookimpl

STREAMFUSE_API = 2


@hookimpl
def streamfuse_readers() -> list[type[Reader]]:
    # Every registry imports this module, but few read a file.
    from streamfuse.connectors.files.readers import (
        arrow,
        bob,
        bssr1,
        frte,
        mat,
        matrix,
        npy,
        parquet,
        table,
        trec,
        trials,
    )

    # In the order in which they are offered a file: the surest signs first.
    return [
        bssr1.Bssr1Reader,
        arrow.ArrowReader,
        parquet.ParquetReader,
        npy.NpyReader,
        mat.MatReader,
        table.JsonReader,
        frte.FrteReader,
        trials.TrialsReader,
        table.TableReader,
        trec.TrecReader,
        bob.BobReader,
        matrix.MatrixReader,
    ]
