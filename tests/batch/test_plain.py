"""However a producer encodes its text and lists, they are scored, joined, stored and found again."""

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from streamfuse import InputError, Scorer
from tests.support.cli import cli
from tests.support.encodings import ENCODINGS, encoded, essentials, expected
from tests.support.probes import post, row, submit
from tests.support.serving import serving_here

# Together they have more categories than an int8 can number.
EARLY, LATE = range(100), range(100, 200)


def write_stream(path, *batches):
    with pa.ipc.new_stream(path, batches[0].schema) as writer:
        for batch in batches:
            writer.write_batch(batch)
    return path


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_in_python(encoding):
    results = Scorer().score(encoded(encoding, EARLY, "face")[3:])
    assert results.equals(Scorer().score(encoded("plain", EARLY[3:], "face")))
    assert essentials(results) == expected(EARLY[3:])


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_in_files_that_are_joined(tmp_path, encoding):
    face = write_stream(tmp_path / "face", encoded(encoding, EARLY, "face"), encoded(encoding, LATE, "face"))
    iris = write_stream(tmp_path / "iris", encoded(encoding, LATE, "iris"), encoded(encoding, EARLY, "iris"))
    for number, files in enumerate([[face], [face, iris]]):
        out = tmp_path / str(number)
        assert cli("run", *files, "--normalizer", "raw", "--out", out, "--json").json()["rank1"] == 1
        assert essentials(pq.read_table(out / "results")) == expected(range(200))
        assert cli("explain", out, "p150").status == 0
    assert cli("evaluate", face, "--normalizer", "raw", "--json").json()["probes"] == 200


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_in_a_comparison_table(tmp_path, encoding):
    text = ENCODINGS[encoding]
    columns = {"probe_id": text(["p", "q"]), "candidate_id": text(["a", "b"]), "truth": text(["a", "b"])}
    table = write_stream(tmp_path / "face", pa.record_batch({**columns, "score": [1.0, 2.0]}))
    assert cli("run", table, "--out", tmp_path / "out", "--json").json()["rank1"] == 1


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_in_the_service(tmp_path, encoding):
    with serving_here(tmp_path, ["face", "iris"]) as server, server.client() as client:
        post(server, row("plain", site="north"))
        for numbers in (EARLY, LATE):
            submit(server, encoded(encoding, numbers, "face"))
            assert essentials(client.score(encoded(encoding, numbers, "iris"))) == expected(numbers)
        for _ in ("from the journal", "from Parquet"):
            assert essentials(client.score(encoded(encoding, [5, 150], "face"))) == expected([5, 150])
            server.service.store.flush()
        assert client.label({"p5": "x", "p150": "x"})["applied"] == 2
    assert essentials(pq.read_table(tmp_path / "results")[1:]) == expected(range(200))


@pytest.mark.parametrize(
    "column",
    [
        pa.array([[{"id": "a", "score": 1.0}]], pa.list_view(pa.struct({"id": "string", "score": "double"}))),
        pa.StructArray.from_arrays([pc.run_end_encode(pa.array([1]))], ["runs"]),
        pa.nulls(1, pa.json_(pa.string_view())),
    ],
)
def test_an_encoding_that_cannot_be_read_is_refused_and_not_passed_over(column):
    with pytest.raises(InputError, match=r"'iris' holds .* ordinary lists"):
        Scorer().score(encoded("plain", [1], "face").append_column("iris", column))


def test_an_extension_type_from_python_passes_through():
    class Period(pa.ExtensionType):
        def __arrow_ext_serialize__(self):
            return b""

        @classmethod
        def __arrow_ext_deserialize__(cls, storage, serialized):
            return cls(storage, "period")

    months = pa.ExtensionArray.from_storage(Period(pa.int64(), "period"), pa.array([7]))
    assert (
        Scorer().score(encoded("plain", [1], "face").append_column("month", months))["month"].equals(months)
    )
