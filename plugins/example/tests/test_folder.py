from itertools import count

from streamfuse_example import FolderSink, FolderSource

from streamfuse.testing import check_sink, check_source


def test_the_source_keeps_its_contract(tmp_path):
    numbers = count()
    check_source(
        FolderSource(path=tmp_path), lambda body: (tmp_path / f"{next(numbers):09}").write_bytes(body)
    )


def test_the_sink_keeps_its_contract(tmp_path):
    check_sink(
        FolderSink(path=tmp_path), lambda: [(own.name, own.read_bytes()) for own in tmp_path.iterdir()]
    )
