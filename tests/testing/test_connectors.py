"""The checks pass the example plugin, and catch each fault that is put into it."""

import runpy
import time
from contextlib import contextmanager
from dataclasses import replace
from itertools import count
from pathlib import Path

import pytest
from pydantic import SecretStr

from streamfuse.testing import check_sink, check_source

EXAMPLE = runpy.run_path(Path(__file__).parents[2] / "plugins/example/streamfuse_example/folder.py")
FolderSource, FolderSink = EXAMPLE["FolderSource"], EXAMPLE["FolderSink"]


def run_source(kind, folder, **options):
    numbers = count()
    check_source(
        kind(path=folder, **options), lambda body: (folder / f"{next(numbers):04}").write_bytes(body)
    )


def run_sink(kind, folder):
    check_sink(kind(path=folder), lambda: [(own.name, own.read_bytes()) for own in folder.iterdir()])


def test_the_example_passes(tmp_path_factory):
    run_source(FolderSource, tmp_path_factory.mktemp("in"))
    run_sink(FolderSink, tmp_path_factory.mktemp("out"))


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("every message once", lambda message: replace(message, body=message.body.strip())),
        ("times", lambda message: replace(message, time=message.time * 1000)),
        ("the same on a second reading", lambda message: replace(message, time=time.time())),
        ("resuming", lambda message: replace(message, position="")),
    ],
)
def test_a_source_that_alters_its_messages_fails(tmp_path, name, change):
    class Altering(FolderSource):
        def read(self, partition, after):
            for some in super().read(partition, after):
                yield list(map(change, some))

    with pytest.raises(AssertionError, match=name):
        run_source(Altering, tmp_path)


def test_a_source_that_claims_an_end_that_it_has_not_seen_fails(tmp_path):
    class Hasty(FolderSource):
        def read(self, partition, after):
            yield from iter(super().read(partition, after).__next__, [])
            while True:
                yield []

    with pytest.raises(AssertionError, match="following"):
        run_source(Hasty, tmp_path)


def test_a_secret_in_the_name_fails(tmp_path):
    class Telling(FolderSource):
        password: SecretStr

        @property
        def channel(self):
            return self.password.get_secret_value()

    with pytest.raises(AssertionError, match="no secret"):
        run_source(Telling, tmp_path, password="sesame")


def test_a_sink_that_returns_early_fails(tmp_path):
    class Buffering(FolderSink):
        @contextmanager
        def connect(self):
            waiting = []
            yield waiting.extend
            with super().connect() as send:
                send(waiting)

    with pytest.raises(AssertionError, match="stored on return"):
        run_sink(Buffering, tmp_path)
