"""What the quality of a capture says of its matcher: a gain on its heights, learned for any scale."""

from collections.abc import Sequence

import numpy as np

from streamfuse.plugin import Array, Bools, Floats
from streamfuse_builtin.adaptive.curve import HIGHEST
from streamfuse_builtin.adaptive.weights import PRIOR_PROBES, root_odds

COLUMN = "{matcher}_quality"
BANDS, FEWEST = 4, 100
LARGEST = float(np.finfo(np.float32).max)

# Points of (quality, gain), by rising quality.
Gains = tuple[tuple[float, float], ...]


def as_numbers(values: Array) -> Floats:
    """Anything else, such as a word, is an unknown quality."""
    if values.dtype == object:
        values = np.vectorize(lambda value: value if isinstance(value, float) else np.nan, [float])(values)
    return np.where(np.abs(values) < LARGEST, values, np.nan)


def learn_gains(quality: Floats, led: Bools) -> Gains:
    """In each quarter of the qualities, the matcher's worth against its worth over all of them."""
    known = ~np.isnan(quality)
    quality, led = quality[known].astype(float), led[known]
    if len(quality) < FEWEST:
        return ()
    edges = np.quantile(quality, np.arange(1, BANDS) / BANDS)
    # A value on an edge is a band of its own, since a scale of a few grades has many ties.
    bands = np.searchsorted(edges, quality) + np.searchsorted(edges, quality, "right")
    usual = (led.sum() + 1) / (len(led) + 2)
    points = []
    for own in (bands == band for band in np.unique(bands)):
        rate = (led[own].sum() + PRIOR_PROBES * usual) / (own.sum() + PRIOR_PROBES)
        points.append((float(np.median(quality[own])), round(float(root_odds(rate) / root_odds(usual)), 4)))
    return tuple(points) if len(points) > 1 else ()


def apply_gains(heights: Floats, gains: Sequence[Gains], quality: Floats) -> None:
    """`heights` is matchers x probes x cells, and `quality` matchers x probes."""
    for own, points, values in zip(heights, gains, quality, strict=True):
        if points:
            qualities, factors = np.array(points).T
            own *= np.nan_to_num(np.interp(values, qualities, factors), nan=1.0)[:, None]
            np.clip(own, -HIGHEST, HIGHEST, out=own)
