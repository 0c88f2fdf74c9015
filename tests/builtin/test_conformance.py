from dataclasses import replace

import pytest

from streamfuse.plugin import AlertRule, Fuser, Normalizer
from streamfuse.plugin.chain import make_normalizer
from streamfuse.scoring import ranking
from streamfuse.testing import check_fuser, check_normalizer, check_rule
from tests.support.awkward import awkward
from tests.support.methods import FUSERS, NORMALIZERS, labelled, plan_for, registry, results


@pytest.mark.parametrize("spec", [*NORMALIZERS, "logit:negated=true", "gev:tail=4"])
def test_every_normalizer_conforms(spec):
    check_normalizer(make_normalizer(spec, registry()))


@pytest.mark.parametrize("spec", [*FUSERS, "adaptive", "quality"])
def test_every_fuser_conforms(spec):
    check_fuser(registry().make(Fuser, spec))


@pytest.mark.parametrize("name", registry().entries(AlertRule))
def test_every_rule_conforms(name):
    check_rule(registry().make(AlertRule, name))


@pytest.mark.parametrize("base", [Normalizer, Fuser])
def test_every_method_and_option_is_described(base):
    for entry in registry().entries(base).values():
        assert entry.method.__doc__
        assert all(field.description for field in entry.method.model_fields.values())


@pytest.mark.parametrize(
    ("normalizer", "fusion"),
    [*((spec, "sum") for spec in [*NORMALIZERS, "znorm+gev"]), *(("gev", spec) for spec in FUSERS)],
)
def test_neither_pruning_nor_batching_changes_one_bit(normalizer, fusion, monkeypatch):
    fitted = plan_for(labelled("abc", gallery=6), normalizer=normalizer, fusion=fusion)
    for seed in (3000, 3011, 3020):  # three matchers: galleries worth pruning, and shortlists
        batch, settings, *_ = awkward(seed, probes=4)
        plan = replace(fitted, top=settings["top"])
        whole = results(plan, batch)
        assert [{**results(plan, batch[n : n + 1])[0], "sequence": n} for n in range(4)] == whole, seed
        with monkeypatch.context() as patch:
            patch.setattr(ranking, "MAX_PRUNING_DEPTH", 0)
            assert results(plan, batch) == whole, seed
