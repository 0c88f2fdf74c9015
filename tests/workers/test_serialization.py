import pickle
import threading

import pyarrow as pa
import pytest
from ray import cloudpickle

from streamfuse import PluginError
from streamfuse.analysis.simulate import Simulation
from streamfuse.connectors.files.chunks import MemoryChunk
from streamfuse.connectors.files.source import open_source
from streamfuse.plugin.registry import Registry
from streamfuse.scoring.score import score
from streamfuse_ray.serialization import pack_code, pack_scored, pack_work, unpack_scored, unpack_work
from tests.support.engines import configured, opened


@pytest.mark.parametrize("shortlist", [None, 20])
def test_a_slice_leaves_its_parent_behind(shortlist):
    whole = Simulation(gallery=50, shortlist=shortlist).batch(0, 500)
    for part in whole[200:210], whole[:10]:
        assert unpack_work(pack_work(part)).equals(part, check_metadata=True)
        for work in part, MemoryChunk("a chunk", part):
            assert len(pickle.dumps(pack_work(work))) < whole.nbytes / 20 < len(pickle.dumps(work))


def test_a_whole_batch_is_not_copied():
    whole = Simulation(gallery=50).batch(0, 20)
    assert unpack_work(pack_work(whole)) is whole


def test_a_slice_with_a_column_of_views_still_travels():
    batch = pa.record_batch({"note": pa.array(["a long note, not held inline"] * 9, pa.string_view())})[2:4]
    assert unpack_work(pack_work(batch)).equals(batch)


def test_results_carry_each_matchers_part_once():
    scored = score(Simulation(gallery=50).batch(0, 500), configured().plan)
    packed = pack_scored(scored)
    assert unpack_scored(packed).results.equals(scored.results)
    needed = scored.results.nbytes + len(pickle.dumps(scored.evidence))
    assert len(pickle.dumps(packed)) < needed + 10_000 < len(pickle.dumps(scored))


def test_installed_code_travels_by_name_and_loose_code_by_value():
    assert pickle.loads(pack_code(score)) is score
    copy = pickle.loads(pack_code(opened))
    assert copy is not opened
    assert copy.__code__.co_code == opened.__code__.co_code
    assert not cloudpickle.list_registry_pickle_by_value()


def test_what_cannot_travel_is_named():
    with pytest.raises(PluginError, match=r"^A plugin cannot be sent to Ray's actors: .*lock"):
        pack_code(threading.Lock())


def test_workers_get_longer_stretches_of_a_file_unless_a_size_is_set(tmp_path):
    batch = Simulation(gallery=20_000).batch(0, 120)  # 38 MB
    with pa.ipc.new_file(path := tmp_path / "scores.arrow", batch.schema) as file:
        file.write_batch(batch)
    source = open_source([path], Registry())
    assert len(list(source.chunks())) == 3
    (chunk,) = source.chunks(remote=True)
    assert chunk.load().equals(batch)
    assert len(pickle.dumps(pack_work(chunk))) < 1000
    assert len(list(open_source([path], Registry(), batch_size=30).chunks(remote=True))) == 4
