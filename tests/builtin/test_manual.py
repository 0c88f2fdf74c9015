"""The page on methods covers them all, and its figures are the benchmark's."""

import re
from pathlib import Path

import pytest

from streamfuse.plugin import Fuser, Normalizer
from tests.benchmarks.methods import error_cells
from tests.support.methods import registry

GUIDE, MEASURED = (Path(__file__).parents[2] / "docs" / "methods.md").read_text().split("## Errors on BSSR1")


@pytest.mark.parametrize("base", [Normalizer, Fuser])
def test_every_method_is_explained_and_measured(base):
    for name in registry().entries(base).keys() - {"adaptive"}:  # it has a page of its own
        assert f"`{name}`" in GUIDE
        # BSSR1 has no qualities.
        assert name == "quality" or re.search(rf"^\| `(\w+\+)?{name}` \|", MEASURED, re.MULTILINE), name


def test_a_fitted_methods_errors_are_as_printed(bssr1):
    assert f"| `fnorm` | {' | '.join(error_cells(bssr1, normalizer='fnorm'))} |" in MEASURED
