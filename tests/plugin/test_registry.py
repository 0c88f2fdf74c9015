import sys
from types import SimpleNamespace

import pytest

from streamfuse import PluginError, Scorer, SettingsError, make_batch
from streamfuse.plugin import Fuser, Normalizer, hookimpl
from streamfuse.plugin.registry import Registry
from tests.support.cli import cli

SOURCE = '''
from streamfuse.plugin import Normalizer, hookimpl

STREAMFUSE_API = 1

class Times(Normalizer):
    """Multiplies."""

    name = "times"
    by: float = 2

    def normalize(self, scores, rows):
        return scores * self.by

@hookimpl
def streamfuse_normalizers():
    return [Times]
'''

BROKEN = {
    "must set STREAMFUSE_API": SOURCE.replace("STREAMFUSE_API = 1", ""),
    "not 3": SOURCE.replace("STREAMFUSE_API = 1", "STREAMFUSE_API = 3"),
    "No module named 'absent_library'": "import absent_library",
    "unknown hook 'streamfuse_normalisers'": SOURCE.replace("_normalizers", "_normalisers"),
    "expected a subclass of Normalizer": SOURCE.replace("[Times]", "[Times()]"),
    "does not define normalize": SOURCE.replace("def normalize(", "def normalise("),
    "has no hook": SOURCE.replace("@hookimpl", ""),
    "SystemExit": "raise SystemExit(0)",
    "has no name": SOURCE.replace('name = "times"', ""),
}


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Lays a package out as pip would."""
    names = []

    def package(name, source):
        names.append(name)
        (tmp_path / f"{name}.py").write_text(source)
        (info := tmp_path / f"{name}-3.1.dist-info").mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 3.1\n")
        (info / "entry_points.txt").write_text(f"[streamfuse]\nmethods = {name}\n")
        monkeypatch.syspath_prepend(tmp_path)

    yield package
    for name in names:
        sys.modules.pop(name, None)


@pytest.fixture
def file(tmp_path):
    (tmp_path / "mine.py").write_text(SOURCE)
    return tmp_path / "mine.py"


def tripled(*plugins):
    return (
        Scorer("times:by=3", plugins=plugins)
        .score(make_batch(["p"], {"x": [{"a": 5}]}))["scores"]
        .to_pylist()
    )


def test_an_entry_point_loads_though_another_has_its_name(install):
    install("theirs", SOURCE)
    assert tripled() == [[15]]
    assert Registry().entries(Normalizer)["times"].origin == "theirs (theirs 3.1)"


def test_a_local_file_loads_and_its_origin_follows_its_content(file):
    assert tripled(file) == tripled(str(file)) == [[15]]
    before = Registry([file]).origins
    file.write_text(SOURCE + "# changed")
    assert Registry([file]).origins != before


def test_an_object_with_hooks_loads_for_its_scorer_only(file):
    times = Registry([file]).entries(Normalizer)["times"].method
    assert tripled(SimpleNamespace(STREAMFUSE_API=1, streamfuse_normalizers=hookimpl(lambda: [times]))) == [
        [15]
    ]
    with pytest.raises(SettingsError, match="no normalizer called 'times'"):
        tripled()


def test_a_repeated_name_names_both_owners(file):
    file.write_text(SOURCE.replace('"times"', '"zscore"'))
    with pytest.raises(
        PluginError, match=r"'zscore' is registered twice: by streamfuse_builtin .* by mine\.py"
    ):
        Scorer(plugins=[file])


@pytest.mark.parametrize("cause", BROKEN)
def test_a_broken_package_is_reported_and_disables_no_other(install, cause, caplog):
    install("broken", BROKEN[cause])
    install("sound", SOURCE.replace('"times"', '"twice"'))
    registry = Registry()
    assert {"twice", "wscore"} <= registry.entries(Normalizer).keys()
    assert cause in registry.failures["broken (broken 3.1)"]
    assert cause in caplog.text
    with pytest.raises(SettingsError, match=r"The plugin broken \(broken 3.1\) did not load"):
        registry.make(Normalizer, "times")


@pytest.mark.parametrize("cause", BROKEN)
def test_a_broken_file_that_was_asked_for_is_an_error(file, cause):
    file.write_text(BROKEN[cause])
    with pytest.raises(PluginError, match=f"mine.py.*{cause}"):
        Scorer(plugins=[file])


@pytest.mark.parametrize(
    ("base", "spec", "advice"),
    [
        (Normalizer, "z-score", "'zscore'"),
        (Normalizer, "MinMax", "'minmax'"),
        (Fuser, "RRF", "'rrf'"),
        (Normalizer, "wscore:tial=3", "'tail'"),
    ],
)
def test_an_unknown_name_suggests_the_nearest(base, spec, advice):
    with pytest.raises(SettingsError, match=f"Did you mean {advice}"):
        Registry().make(base, spec)


@pytest.mark.parametrize("spec", ["times", "times+rank", "rank+times"])
@pytest.mark.parametrize(
    ("result", "fault"),
    [
        ("1 / 0", "raised ZeroDivisionError"),
        ("__import__('sys').exit(3)", "raised SystemExit"),
        ("scores[0]", "shape"),
        ("scores * float('nan')", "(?i)returned nan"),
    ],
)
def test_a_faulty_normalizer_is_named_even_in_a_chain(file, spec, result, fault):
    file.write_text(SOURCE.replace("scores * self.by", result))
    with pytest.raises(PluginError, match=fault) as raised:
        Scorer(spec, plugins=[file]).score(make_batch(["p"], {"x": [{"a": 5}]}))
    assert "'times' (mine" in str(raised.value)


@pytest.mark.parametrize("slip", ["self.by", "STREAMFUSE_API = 1"])
def test_an_error_in_a_file_comes_with_its_line(file, slip):
    file.write_text(SOURCE.replace(slip, "typo"))
    line = SOURCE[: SOURCE.index(slip)].count("\n") + 1
    with pytest.raises(PluginError, match=rf"mine\.py:{line}\)? raised NameError"):
        tripled(file)


def test_one_path_is_not_taken_for_a_list_of_letters(file):
    with pytest.raises(SettingsError, match="takes a list"):
        Scorer(plugins=str(file))


def test_the_listing_has_options_origins_and_failures(install, file):
    install("broken", "import absent_library")
    listing = cli("plugins", "--plugin", file, "--json").json()
    assert listing["normalizers"]["times"]["origin"].startswith("mine.py")
    assert listing["normalizers"]["times"]["options"] == {
        "by": {"required": False, "default": 2, "description": None}
    }
    assert list(listing["failures"]) == ["broken (broken 3.1)"]
    assert all(listing[kind] for kind in ("fusers", "rules", "readers", "notifiers"))


def test_the_listing_on_screen_is_brief_until_a_name_is_given(file):
    everything, one = cli("plugins", "--plugin", file).out, cli("plugins", "wscore").out
    assert all(part in everything for part in ("Normalizers from mine.py", "Multiplies.", "by=2", "k=60"))
    assert "Algorithm 1" in one
    assert "surprisal" not in one
    assert "Did you mean 'wscore'?" in cli("plugins", "w-score").err
