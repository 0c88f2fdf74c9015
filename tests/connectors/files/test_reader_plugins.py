import re
from pathlib import Path
from types import SimpleNamespace

import pyarrow as pa
import pytest

import streamfuse
from streamfuse import InputError, PluginError, SettingsError, make_batch
from streamfuse.connectors.files.source import open_source
from streamfuse.plugin import IndexedFile, LoadedFile, Reader, hookimpl
from streamfuse.plugin.registry import Registry
from tests.support.cli import cli
from tests.support.sources import plain, source, write


class Hits(Reader):
    """Its files would pass for a matrix."""

    name = "hits"
    scale: float = 1

    @classmethod
    def recognizes(cls, path):
        return path.suffix == ".hits"

    def read(self, path):
        for line in path.read_text().splitlines()[1:]:
            probe, score = line.split(",")
            if not probe:
                raise InputError("A line has no probe.")
            yield make_batch([probe], {path.stem: [{"ann": self.scale * float(score)}]})


def opened(*paths, readers=(Hits,), **options):
    plugin = SimpleNamespace(STREAMFUSE_API=1, streamfuse_readers=hookimpl(lambda: readers))
    return open_source(paths, Registry([plugin]), **options)


@pytest.fixture
def hits(tmp_path):
    return write(tmp_path / "voice.hits", ",x\np,1\nq,2\nr,3\n")


def test_a_plugins_batches_are_merged_resumed_and_given_options(hits):
    found = opened(hits, format="hits:scale=10", batch_size=2)
    assert (found.matchers, found.probes) == (("voice",), None)
    assert [len(batch) for batch in found.batches()] == [2, 1]
    assert next(found.chunks(skip=2)).load()["voice"].to_pylist() == [[{"id": "ann", "score": 30}]]


def test_a_plugins_claim_comes_first_and_its_file_is_joined_with_others(tmp_path, hits):
    found = opened(hits, write(tmp_path / "face.csv", ",bo\nq,5\n"))
    assert plain(found.batches(), found.matchers)[1] == {
        "probe_id": "q",
        "voice": {"ann": 2},
        "face": {"bo": 5},
    }


def test_a_fault_in_the_file_names_the_file_and_any_other_names_the_plugin(hits):
    with pytest.raises(InputError, match=f"{hits}: A line has no probe"):
        list(opened(write(hits, ",x\np,1\n,2\n")).batches())
    with pytest.raises(PluginError, match=r"The reader 'hits' .* raised ValueError"):
        list(opened(write(hits, ",x\np,1\nq,two\n")).batches())


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({"recognizes": classmethod(lambda cls, path: 1 / 0)}, "raised ZeroDivisionError"),
        ({"read": lambda self, path: [{"probe_id": "p"}]}, "gave a dict"),
        ({"read": lambda self, path: [make_batch("p", {name: [{}]}) for name in "ab"]}, "first batch lacks"),
    ],
)
def test_a_plugin_that_breaks_the_contract_is_named(hits, members, cause):
    broken = type("Broken", (Hits,), {"__module__": __name__, **members})
    with pytest.raises(PluginError, match=f"The reader 'hits' .*{cause}"):
        list(opened(hits, readers=[broken]).batches())


def test_two_claims_are_settled_by_the_user(hits):
    class Rival(Hits):
        name = "rival"

    with pytest.raises(InputError, match="hits and rival"):
        opened(hits, readers=[Hits, Rival])
    assert opened(hits, readers=[Hits, Rival], format="rival").matchers == ("voice",)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"format": "matrx"}, "Did you mean 'matrix'"),
        ({"format": "matrix:decimal=dot"}, "'point' or 'comma'"),
        ({"format": "matrix:probes=rows", "probes": "columns"}, "contradicts"),
    ],
)
def test_a_wrong_format_option_is_explained(hits, options, cause):
    with pytest.raises(SettingsError, match=cause):
        source(hits, **options)


def test_the_manuals_reader_runs_beside_a_matrix_from_the_command_line(tmp_path):
    manual = (Path(__file__).parents[3] / "docs/plugins.md").read_text()
    plugin = write(tmp_path / "hits.py", re.findall(r"```python\n(# hits.py.*?)```", manual, re.DOTALL)[0])
    voice = write(tmp_path / "voice.hits", '{"ann": {"ann": 0.9, "bo": 0.2}, "bo": {"ann": 0.8, "bo": 0.7}}')
    face = write(tmp_path / "face.csv", ",bo,ann\nann,1,9\nbo,8,2\n")
    options = ["--plugin", plugin, "--probes", "columns", "--truth", "same-id", "--batch-size", 1, "--json"]
    summary = cli("run", voice, face, *options, "--out", tmp_path / "out").json()
    assert {name: own["rank1"] for name, own in summary["matchers"].items()} == {"voice": 0.5, "face": 1}


class Squares(IndexedFile):
    """Probe n has the score n * n."""

    schema, probes, nbytes = make_batch([0], {"m": [{"a": 0}]}).schema, 10, 100

    def rows(self, start, stop, ids_only=False):
        return (make_batch([n], {"m": [{"a": n * n}]}) for n in range(start, stop))


class SquaresReader(Hits):
    name = "squares"

    def read(self, path):
        return Squares()


def test_a_plugins_indexed_file_is_read_where_it_is_scored(hits):
    found = opened(hits, readers=[SquaresReader], batch_size=4)
    chunk = next(found.chunks(skip=7))
    assert (found.probes, chunk.place) == (10, f"{hits}, probes 7 to 9")
    assert not any(isinstance(value, pa.RecordBatch) for value in vars(chunk).values())
    assert [row["m"]["a"] for row in plain([chunk.load()], ["m"])] == [49, 64, 81]


def test_a_plugins_loaded_file_is_read_once_and_may_label_comparisons(hits):
    calls = []

    class Whole(Hits):
        def read(self, path):
            calls.append(path)
            labels = pa.table({"probe_id": ["p", "p"], "candidate_id": ["a", "b"], "grade": [1.0, 2.0]})
            return LoadedFile(make_batch(["p"], {"m": [{"a": 1, "b": 2, "c": 3}]}), labels)

    found = opened(hits, readers=[Whole])
    assert len([*found, *found]) == 2
    assert (calls, found.mates) == ([hits], {"p": {"a": 1, "b": 2}})


def test_a_fallback_gives_way_to_any_other_claim(hits):
    class Modest(SquaresReader):
        fallback = True

    assert opened(hits, readers=[Modest, Hits]).matchers == ("voice",)


def test_read_gives_a_scorer_the_files_batches(tmp_path):
    face = write(tmp_path / "face.csv", ",ann,bo\np,0.9,0.1\nq,0.2,0.8\n")
    files = streamfuse.read(str(face), truth=write(tmp_path / "truth", "p ann\nq ann\n"), batch_size=1)
    scorer = streamfuse.Scorer()
    assert [results["candidates"][0][0].as_py() for results in scorer.score_all(files)] == ["ann", "bo"]
    assert repr(files) == "<Source: 2 probes, matchers face>"
