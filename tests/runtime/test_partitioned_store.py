import json
import pickle
from contextlib import closing

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamfuse import SettingsError
from streamfuse.runtime.partition import Partition
from streamfuse.runtime.store import Location, StoreReader
from tests.runtime.test_store import feed, open_store, probes


def test_the_results_of_all_partitions_read_as_one_table(tmp_path):
    location, given = Location(str(tmp_path)), []
    with closing(open_store(location, partitions=2)) as own:
        own.summary = lambda: {"probes": 6}
        for number in range(2):
            with closing(open_store(location.of_partition(number), partitions=2)) as store:
                batch = probes(3 * number, 3).append_column("gate", pa.array(["north"] * 3))
                given += feed(store, batch)
                own.add_columns(store.schema)

    assert [row["partition"] for row in given] == [0, 0, 0, 1, 1, 1]
    assert list(given[0])[-3:] == ["time", "partition", "gate"]
    assert pq.read_table(tmp_path / "results").to_pylist() == given
    assert json.loads((tmp_path / "summary.json").read_text()) == {"probes": 6}
    assert json.loads((tmp_path / "partitions/1/summary.json").read_text())["probes"] == 3
    with closing(StoreReader.read(location)) as reader:
        assert (reader.partitions, reader.has_stream) == (2, True)


@pytest.mark.parametrize(
    ("first", "then", "advice"),
    [(2, 3, "with --partitions 2"), (2, None, "with --partitions 2"), (None, 2, "without --partitions")],
)
def test_the_number_of_partitions_cannot_change(tmp_path, first, then, advice):
    with closing(open_store(tmp_path, partitions=first)) as store:
        feed(store, *([] if first else [probes(0, 1)]))
    with pytest.raises(SettingsError, match=advice):
        open_store(tmp_path, partitions=then)


def test_stored_settings_are_adopted_once(tmp_path):
    with closing(open_store(tmp_path / "a")) as own, closing(open_store(tmp_path / "b")) as store:
        expected = Partition(own).configure({"top": 3, "matchers": {"iris": {}}})
        layer = own.snapshot.configuration.stored()

        assert Partition(store).adopt(layer, "why") == expected
        assert not Partition(store).adopt(layer, "why")["changed"]
        assert [change["reason"] for change in store.changes()] == [None, "why"]


def test_a_location_travels_whole_but_shows_no_password():
    location = Location("s3://bucket/gates", "postgresql://me:s3cret@db/fuse", 1)
    assert pickle.loads(pickle.dumps(location)) == location
    assert "s3cret" not in f"{location} {location!r}"
