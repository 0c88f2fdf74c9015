from tests.surface.listing import PROMISED, surface


def test_nothing_that_a_released_manual_showed_is_lost():
    lost = set(PROMISED.read_text().splitlines()) - set(surface())
    assert lost == set(), "restore these, or give the upgrade step in CHANGELOG.md and take them out"
