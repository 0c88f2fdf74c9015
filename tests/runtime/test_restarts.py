"""A restart applies what differs from the flags of the start before it, and nothing else."""

from contextlib import closing

import pytest

from streamfuse import Alert, SettingsError, fit
from streamfuse.analysis.faults import Fault
from streamfuse.analysis.simulate import Simulation
from streamfuse.plugin import AlertRule
from streamfuse.plugin.registry import Registry
from streamfuse.runtime.configuration import Configuration
from streamfuse.runtime.partition import Partition
from streamfuse.runtime.store import Store
from tests.support.cli import cli
from tests.support.engines import MATCHERS
from tests.support.streams import read_output

STREAM = Simulation(gallery=40)


@pytest.fixture
def restart(tmp_path):
    """Starts on the same directory, makes any live change, scores ten probes and gives the settings."""

    def restart(matchers=MATCHERS[:3], live=None, source=None, layer=None, model=None, plugins=(), **flags):
        layers = {"fusion": "sum", **flags}, layer or {}
        configuration = Configuration.of(*layers, model=model, registry=Registry(plugins))
        with closing(Store(tmp_path, configuration, matchers, source=source, horizon=100)) as store:
            partition = Partition(store)
            if live:
                partition.configure(live, "the lens was changed")
            batch = STREAM.batch(store.snapshot.probes, 10)
            list(partition.process([batch.drop_columns(list(set(MATCHERS) - set(store.plan.names)))]))
            return store.snapshot.configuration.shown()

    return restart


def modes(settings):
    return {name: own["mode"] for name, own in settings["matchers"].items()}


def test_the_same_flags_keep_live_changes(restart):
    live = restart(top=3, live={"top": 5, "matchers": {"voice": {"mode": "shadow"}, "iris": None}})

    assert restart(top=3) == restart(None, top=3) == live


def test_other_flags_change_only_what_they_name(restart):
    restart(top=3, cutoff=0.5, live={"matchers": {"face": {"weight": 2}}})

    settings = restart(top=4)

    assert (settings["top"], settings["cutoff"], settings["matchers"]["face"]["weight"]) == (4, None, 2)


def test_the_list_of_matchers_adds_retires_and_brings_back(restart, tmp_path):
    restart()

    assert modes(restart(["face", "voice"])) == {
        "face": "active",
        "finger": "off",
        "iris": "off",
        "voice": "active",
    }
    assert modes(restart(["face", "iris", "voice"]))["iris"] == "active"

    output = read_output(tmp_path)
    assert [output["summary"]["matchers"][name]["answered"] for name in MATCHERS] == [30, 10, 20, 20]
    scored = [[name for name, own in row["matchers"].items() if own] for row in output["results"][::10]]
    assert scored == [["face", "finger", "iris"], ["face", "voice"], ["face", "iris", "voice"]]


def test_a_threshold_is_not_left_on_another_scale(restart):
    restart(threshold=9)

    with pytest.raises(SettingsError, match=r"do not fit the stream .* another scale"):
        restart(threshold=9, normalizer="zscore")

    assert restart(threshold=4, normalizer="zscore")["threshold"] == 4


def test_a_resumed_run_must_keep_its_settings(restart):
    restart(source="files")

    with pytest.raises(SettingsError, match=r'normalizer\.name was "surprisal", not "zscore"'):
        restart(source="files", normalizer="zscore")


def test_a_new_stream_needs_its_matchers(restart):
    with pytest.raises(SettingsError, match="--matchers"):
        restart(None)


def test_each_answer_is_explained_by_the_plan_of_its_time(restart, tmp_path):
    restart()
    restart(live={"matchers": {"face": {"weight": 2}}})

    early, late = (cli("explain", tmp_path, f"probe-{n}", "--json").json()["answers"][0] for n in (9, 10))

    assert [own["audit"]["plan"]["version"] for own in (early, late)] == [0, 1]
    assert [own["audit"]["settings"]["matchers"]["face"]["weight"] for own in (early, late)] == [1, 2]
    assert late["audit"]["change"]["changes"] == {"matchers": {"face": {"weight": 2}}}
    assert "the lens was changed" in " ".join(cli("explain", tmp_path, "probe-10").out.split())


def test_a_commit_writes_only_the_state_that_changed(tmp_path):
    batch = STREAM.batch(0, 900).append_column("site", [str(n) for n in range(900)])
    with closing(Store(tmp_path, Configuration.of({"by": "site"}), MATCHERS)) as store:
        list(Partition(store).process([batch]))
        database = store._database
        ((rows,),), ((before,),) = (
            database.query("SELECT count(*) FROM state"),
            database.query("SELECT total_changes()"),
        )
        list(Partition(store).process([batch[:1]]))
        assert database.query("SELECT total_changes()")[0][0] - before < rows / 4


class Grumpy(AlertRule):
    name = "grumpy"
    patience: int = 1

    def observe(self, evidence, state):
        yield Alert(rule=self.name, state="firing", sequence=evidence.sequence[0], message="No.")


def test_a_rule_goes_with_its_plugin_whatever_options_it_had(restart, tmp_path):
    restart(plugins=[Grumpy], live={"rules": {"grumpy": {"patience": 2}}})

    assert "grumpy" not in restart()["rules"]
    assert [alert["state"] for alert in read_output(tmp_path)["alerts"]] == ["firing", "resolved"]


def test_flags_can_name_a_matcher_that_was_added_live(restart):
    restart(live={"matchers": {"voice": {"mode": "shadow"}}})

    voice = restart(None, layer={"matchers": {"voice": {"weight": 2}}})["matchers"]["voice"]

    assert (voice["mode"], voice["weight"]) == ("shadow", 2)
    with pytest.raises(SettingsError, match="'vioce'"):
        restart(None, layer={"matchers": {"vioce": {"weight": 2}}})


def test_a_direction_that_the_stream_knows_need_not_be_given_again(restart):
    restart(live={"matchers": {"hamming": {"mode": "shadow", "direction": "distance"}}})

    assert restart([*MATCHERS[:3], "hamming"])["matchers"]["hamming"]["direction"] == "distance"


def test_a_new_model_changes_only_what_a_model_decides(restart):
    shadow = {"matchers": {"voice": {"mode": "shadow"}}}
    restart(MATCHERS, layer=shadow, top=3, rules={"system_error": {"window": 50}}, live={"top": 5})

    model = fit(STREAM.batch(0, 200), fusion="sum")
    settings = restart(MATCHERS, model=model, top=3, rules={"system_error": {"epsilon": 0.9}})

    assert (modes(settings)["voice"], settings["top"]) == ("active", 5)
    assert settings["rules"]["system_error"]["window"] == 200


@pytest.mark.parametrize("unfit", [0.5, "x" * 300], ids=["number", "long"])
def test_segments_take_no_notice_of_what_their_column_held_before(tmp_path, unfit):
    with closing(Store(tmp_path, Configuration.of({}), MATCHERS, horizon=1000)) as store:
        partition = Partition(store)
        list(partition.process([STREAM.batch(0, 200)]))
        broken = Fault("shuffled", "iris")(STREAM.batch(200, 200))
        list(partition.process([broken[:3].append_column("site", [unfit] * 3)]))
        partition.configure({"by": "site"})
        list(partition.process([broken[3:]]))

        assert store.alerts()[0].alert.matcher == "iris"
        assert partition.label({"probe-200": False})["applied"] == 1
    assert len(read_output(tmp_path)["results"]) == 400


def test_a_matcher_may_be_called_model(restart):
    restart(layer={"matchers": {"model": {"mode": "shadow", "weight": 2}}})

    assert restart(layer={"matchers": {"model": {"mode": "shadow"}}})["matchers"]["model"]["weight"] == 1


def test_a_forgotten_flag_does_not_turn_a_distance_into_a_similarity(restart):
    restart(missing=-7, layer={"matchers": {"iris": {"direction": "distance"}}})

    settings = restart(None)

    assert (settings["matchers"]["iris"]["direction"], settings["missing"]) == ("distance", -7)


def test_a_misspelt_name_neither_retires_a_matcher_nor_adds_one(restart):
    restart()
    with pytest.raises(SettingsError, match="Did you mean 'finger'"):
        restart(["face", "fingr", "iris"])
    for change in ({"mode": "off"}, {"weight": 2}, {"quarantined": True}):
        with pytest.raises(SettingsError, match="Did you mean 'finger'"):
            restart(live={"matchers": {"fingr": change}})

    added = restart(live={"matchers": {"face2": {"weight": 2}, "fingr": {"mode": "shadow"}}})

    assert list(added["matchers"])[3:] == ["face2", "fingr"]
