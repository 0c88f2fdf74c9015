import json
import pickle
from contextlib import closing

import pyarrow as pa
import pytest

from streamfuse import SettingsError
from streamfuse.runtime.partition import Partition
from streamfuse.runtime.store import Location, StoreReader
from tests.support.cli import cli
from tests.support.stored import feed, open_store, probes
from tests.support.stores import Files


def test_the_results_of_all_partitions_read_as_one_table(out, tmp_path):
    files, given = Files(out), []
    with closing(open_store(out, partitions=2)) as own:
        own.summary = lambda: {"probes": 7}
        for number in range(2):
            with closing(open_store(out.of_partition(number), partitions=2)) as store:
                batch = probes(3 * number, 3 + number).append_column(
                    "gate", pa.array(["north"] * (3 + number))
                )
                given += feed(store, batch)
                own.add_columns(store.schema)

    assert [row["partition"] for row in given] == [0, 0, 0, 1, 1, 1, 1]
    assert list(given[0])[-3:] == ["time", "partition", "gate"]
    assert files.table().to_pylist() == given
    assert json.loads(files.read("summary.json")) == {"probes": 7}
    assert json.loads(files.read("partitions/1/summary.json"))["probes"] == 4
    with closing(StoreReader.read(out)) as reader:
        assert (reader.partitions, reader.has_stream) == (2, True)

    where, model = [out.out, "--store", out.database or ""], tmp_path / "model.json"
    assert "Probe p4 (sequence 1 of partition 1)" in cli("explain", *where, "p4").out
    assert "of partition 1, after 4 probes" in " ".join(cli("export", *where, "--out", model).out.split())
    assert cli("export", *where, "--out", model, "--partition", 0).status == 0
    assert json.loads(model.read_text())["training"]["probes"] == 3
    assert "no partition 2" in cli("export", *where, "--out", model, "--partition", 2).err


@pytest.mark.parametrize(
    ("first", "then", "advice"),
    [(2, 3, "with --partitions 2"), (2, None, "with --partitions 2"), (None, 2, "without --partitions")],
)
def test_the_number_of_partitions_cannot_change(out, first, then, advice):
    with closing(open_store(out, partitions=first)) as store:
        feed(store, *([] if first else [probes(0, 1)]))
    with pytest.raises(SettingsError, match=advice):
        open_store(out, partitions=then)


def test_stored_settings_are_adopted_once(tmp_path):
    with closing(open_store(tmp_path / "a")) as own, closing(open_store(tmp_path / "b")) as store:
        expected = Partition(own).configure({"top": 3, "matchers": {"iris": {}}})
        layer = own.snapshot.configuration.stored()

        assert Partition(store).adopt(layer, "why") == expected
        assert not Partition(store).adopt(layer, "why")["changed"]
        assert [change["reason"] for change in store.changes()] == [None, "why"]


def test_a_location_travels_whole_but_shows_no_password():
    location = Location("s3://me:a/s3cret@bucket/gates", "postgresql://me:s3cret@db/fuse", 1)
    assert pickle.loads(pickle.dumps(location)) == location
    assert "s3cret" not in f"{location} {location!r}"
