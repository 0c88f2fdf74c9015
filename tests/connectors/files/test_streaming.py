import os
import pickle
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamfuse import InputError, make_batch
from streamfuse.batch.chunk import load
from streamfuse.connectors.files import chunks as chunking
from streamfuse.connectors.files.readers import parquet
from tests.support.sources import mixed_batch, plain, read, refusal, save, source, write

MATCHERS = ("face", "voice")
FORMS = [("file", None), ("stream", None), ("parquet", None), ("file", "lz4"), ("stream", "zstd")]


def wide_batch(probes=200, gallery=1000):
    return make_batch(range(probes), {"face": np.random.default_rng(0).random((probes, gallery), np.float32)})


@pytest.mark.parametrize(("form", "compression"), FORMS)
@pytest.mark.parametrize("rows", [1, 5, None])
def test_any_batch_size_and_any_start_give_the_probes_that_were_written(tmp_path, form, compression, rows):
    path = save(tmp_path / "scores", mixed_batch(), form, rows, compression)
    expected = plain([mixed_batch()], MATCHERS)
    for size, skip in [(None, 0), (1, 20), (4, 0), (7, 6), (100, 22), (3, 23)]:
        opened = source(path, batch_size=size)
        batches = [load(pickle.loads(pickle.dumps(chunk))) for chunk in opened.chunks(skip)]
        assert plain(batches, opened.matchers) == expected[skip:]
        assert all(len(batch) == size for batch in batches[:-1])
    assert opened.probes == (None if compression == "zstd" else 23)


@pytest.mark.parametrize("form", ["file", "stream", "parquet"])
def test_chunks_load_in_any_order_and_more_than_once(tmp_path, form):
    chunks = list(source(save(tmp_path / "scores", mixed_batch(), form, 4), batch_size=6).chunks())
    expected = plain([mixed_batch()], MATCHERS)
    for number in (3, 0, 2, 2, 1):
        assert plain([chunks[number].load()], MATCHERS) == expected[6 * number : 6 * number + 6]


@pytest.mark.parametrize("form", ["file", "stream", "parquet"])
def test_a_chunk_holds_no_scores(tmp_path, form):
    chunk = next(source(save(tmp_path / "scores", wide_batch(), form)).chunks())
    assert len(pickle.dumps(chunk)) < 1000 < chunk.load().nbytes


def test_another_process_in_another_folder_loads_a_chunk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("scores.arrow", mixed_batch())
    chunk = list(source("scores.arrow", batch_size=10).chunks())[1]
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).load()['probe_id'][0])"
    done = subprocess.run(
        [sys.executable, "-c", code], input=pickle.dumps(chunk), capture_output=True, cwd="/"
    )
    assert done.stdout == b"p10\n", done.stderr


def test_dense_scores_of_one_huge_arrow_batch_are_not_copied(tmp_path):
    first, second = list(source(save(tmp_path / "scores", wide_batch()), batch_size=100).chunks())
    rows = [chunk.load()["face"].flatten().to_numpy() for chunk in (first, second)]
    assert rows[1].ctypes.data - rows[0].ctypes.data == 100 * 1000 * 4


def test_a_batch_cut_from_memory_does_not_carry_its_parent(tmp_path):
    path = save(tmp_path / "scores", wide_batch(), compression="lz4")
    assert (
        max(len(pickle.dumps(chunk)) for chunk in source(path, batch_size=10).chunks()) < 10 * 1000 * 4 * 1.1
    )


def test_a_huge_row_group_is_decoded_a_batch_at_a_time(tmp_path, monkeypatch):
    for module in (parquet, chunking):
        monkeypatch.setattr(module, "BATCH_BYTES", 2**18)
    batch = wide_batch(probes=4000)
    path = save(tmp_path / "scores", batch, "parquet")
    before, peak, total = pa.total_allocated_bytes(), 0, 0.0
    for part in source(path).batches():
        peak = max(peak, pa.total_allocated_bytes() - before)
        total += part["face"].flatten().to_numpy().sum(dtype=np.float64)
    assert peak < batch.nbytes / 2
    assert total == pytest.approx(batch["face"].flatten().to_numpy().sum(dtype=np.float64), rel=1e-12)


def test_null_cells_survive_in_a_row_group_that_is_read_in_order(tmp_path, monkeypatch):
    for module in (parquet, chunking):
        monkeypatch.setattr(module, "BATCH_BYTES", 200)
    assert read(save(tmp_path / "scores", mixed_batch(), "parquet")) == plain([mixed_batch()], MATCHERS)


def test_a_footer_is_parsed_once(tmp_path, monkeypatch):
    path, calls, real = save(tmp_path / "scores", mixed_batch(), "parquet", 2), [], pq.read_metadata
    monkeypatch.setattr(pq, "read_metadata", lambda path: calls.append(path) or real(path))
    assert len(read(path, batch_size=1)) == 23
    assert len(calls) == 1


@pytest.mark.parametrize("form", ["file", "stream", "parquet"])
def test_a_file_that_is_cut_short_is_refused_before_any_probe(tmp_path, form):
    path = save(tmp_path / "scores", mixed_batch(), form, 5)
    write(path, path.read_bytes()[:-60])
    with pytest.raises(InputError, match=str(path)):
        source(path)


def test_a_file_that_changes_during_the_run_is_refused(tmp_path):
    path = save(tmp_path / "scores", mixed_batch())
    chunk = next(source(path).chunks())
    os.utime(path, (1, 1))
    with pytest.raises(InputError, match="has changed"):
        chunk.load()


def test_a_bad_batch_is_placed(tmp_path):
    batch = mixed_batch().set_column(0, "probe_id", pa.array([*"abcdefghijkl", None, *"mnopqrstuv"]))
    path = save(tmp_path / "scores", batch)
    assert refusal(path, batch_size=10) == f"{path}, probes 10 to 19: Row 2 has no probe_id."


def test_a_file_without_matchers_or_probes_is_refused(tmp_path):
    assert "No column holds" in refusal(save(tmp_path / "a", mixed_batch().select(["probe_id", "camera"])))
    assert "no probes" in refusal(save(tmp_path / "b", mixed_batch()[:0]))


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("kind", ["<f4", ">f8", "<i2", "<f2"])
def test_a_numpy_matrix_has_positions_for_ids(tmp_path, kind, order):
    np.save(tmp_path / "face.npy", np.array([[1, 2, 3], [4, 5, 6]], kind, order=order))
    assert read(tmp_path / "face.npy", batch_size=1)[1] == {"probe_id": "1", "face": {"0": 4, "1": 5, "2": 6}}
    assert read(tmp_path / "face.npy", probes="columns")[2] == {"probe_id": "2", "face": {"0": 3, "1": 6}}


@pytest.mark.parametrize("array", [np.zeros(3), np.zeros((0, 2)), np.array([["a"]]), np.array([[{}]])])
def test_other_numpy_arrays_are_refused_and_never_unpickled(tmp_path, array):
    np.save(tmp_path / "face.npy", array)
    assert "of numbers" in refusal(tmp_path / "face.npy")
