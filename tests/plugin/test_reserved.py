"""No name of a plugin's own is taken for one of the interface's, or the other way round."""

import sys
from types import SimpleNamespace

import pytest

from streamfuse import PluginError, Scorer, SettingsError, make_batch
from streamfuse.plugin import AdditiveFuser, AlertRule, Fuser, Learner, Normalizer, Notifier, Reader, hookimpl
from streamfuse.plugin.registry import Registry

pytestmark = pytest.mark.filterwarnings("ignore:Field name")


def define(*bases, options=(), **members):
    annotations = dict.fromkeys(options, float)
    members = {"__module__": __name__, "__annotations__": annotations, "name": "own", **members}
    return type("Own", bases, members)


def total(self, ballot):
    return ballot.scores.sum(axis=0)


@pytest.mark.parametrize("base", [Normalizer, Fuser, AdditiveFuser, AlertRule, Learner, Reader, Notifier])
def test_no_member_of_a_base_class_can_be_an_option(base):
    members = {"name", "kind", *(name for name in dir(base) if name[0] != "_")} - set(dir(base.__mro__[-2]))
    assert {"kind", "updated", "context_columns"} < members
    for name in members:
        with pytest.raises(PluginError, match=f"option called '{name}'.* Rename"):
            define(base, options=[name], **{name: 1.0})


@pytest.mark.parametrize(("base", "name"), [(AlertRule, "enabled"), (Fuser, "fpir")])
def test_nor_can_a_name_that_the_settings_read(base, name):
    with pytest.raises(PluginError, match=f"option called '{name}'"):
        define(base, options=[name])


def test_a_class_on_a_new_base_names_its_parameters_freely():
    own = define(
        AdditiveFuser, Learner, terms=lambda self, votes: votes.scores, start=lambda self, names: {"n": 1}
    )
    assert own().start(("x",)) == {"n": 1}


def test_a_name_of_another_kind_of_plugin_is_free():
    assert define(Fuser, options=["bounds", "axes"], fuse=total)(bounds=1, axes=2).axes == 2


@pytest.mark.parametrize(
    ("base", "members"),
    [
        (Normalizer, {"kind": "robust"}),
        (Normalizer, {"context_columns": "site"}),
        (Normalizer, {"depth": lambda self: 5}),
        (Fuser, {"probabilities": lambda self, scores: scores}),
        (Fuser, {"normalizes": lambda self: True}),
        (AlertRule, {"axes": (0, 1)}),
        (AlertRule, {"axes": {"level": ("site",)}}),
        (AlertRule, {"adjustable": True}),
    ],
)
def test_a_member_of_the_wrong_form_is_refused(base, members):
    with pytest.raises(PluginError, match=f"defines '{next(iter(members))}'.* rename it"):
        define(base, **members)


@pytest.mark.parametrize(
    ("base", "members"),
    [
        (Fuser, {"fuse": total, "depth": property(lambda self: 3)}),
        (Fuser, {"fuse": total, "normalizes": True}),
        (Fuser, {"fuse": total, "probabilities": lambda self, evidence: None}),
        (AlertRule, {"observe": lambda *_: (), "axes": {}}),
        (AlertRule, {"observe": lambda *_: (), "context_columns": ("site",)}),
    ],
)
def test_a_plugin_for_version_1_cannot_use_a_newer_name(base, members):
    hook = {f"streamfuse_{base.kind}s": hookimpl(lambda: [define(base, **members)])}
    assert "own" in Registry([SimpleNamespace(STREAMFUSE_API=2, **hook)]).entries(base)
    with pytest.raises(PluginError, match=f"'{list(members)[1]}' for version 1.*STREAMFUSE_API = 2"):
        Registry([SimpleNamespace(STREAMFUSE_API=1, **hook)]).entries(base)


def test_nor_can_a_class_of_its_module_that_is_never_registered(monkeypatch):
    monkeypatch.setitem(sys.modules, __name__, SimpleNamespace(STREAMFUSE_API=1))
    define(Normalizer, depth=property(lambda self: 3))
    with pytest.raises(PluginError, match="'depth' for version 1"):
        define(Fuser, depth=property(lambda self: 3))


def test_classes_are_plugins_too():
    doubled = define(Normalizer, normalize=lambda self, scores, rows: 2 * scores)
    summed = define(Fuser, fuse=total)
    scorer = Scorer("own", "own", plugins=[doubled, summed, doubled])
    assert scorer.score(make_batch(["p"], {"x": [{"ann": 3.0}]}))["scores"].to_pylist() == [[6.0]]
    with pytest.raises(SettingsError, match="the class Own, not an instance"):
        Scorer(plugins=[doubled()])
