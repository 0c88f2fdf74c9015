"""Running means and spreads that merge, by the update of Chan, Golub and LeVeque (1979).

Both kinds are plain arrays, so they can be stored as they are. Empty ones are all zeros.
"""

import numpy as np

from streamfuse.arrays import AnyArray, Floats


def merge_moments(moments: Floats, count: AnyArray, mean: Floats, squares: Floats) -> Floats:
    """Add groups of scores to (count, mean, sum of squared deviations) x matchers.

    The other arguments are groups x matchers. A group with a count of 0 may hold anything.
    """
    count = np.vstack([moments[0], count])
    present = count > 0
    mean = np.where(present, np.vstack([moments[1], mean]), 0.0)
    squares = np.where(present, np.vstack([moments[2], squares]), 0.0)
    total = count.sum(axis=0)
    # From the first group's mean, equal scores keep a spread of exactly zero.
    origin = mean[present.argmax(axis=0), np.arange(mean.shape[1])]
    centre = origin + (count * (mean - origin)).sum(axis=0) / np.maximum(total, 1)
    return np.stack([total, centre, (squares + count * (mean - centre) ** 2).sum(axis=0)])


def describe_moments(moments: list[float], sign: float) -> dict[str, float | None]:
    """The deviation is the population's."""
    count, mean, squares = moments
    return {
        "count": int(count),
        "mean": sign * mean if count else None,
        "std": (squares / count) ** 0.5 if count else None,
    }


def merge_comoments(comoments: Floats, samples: Floats) -> Floats:
    """Add samples x matchers scores to (count, mean of i, squares of i, products) x matchers i x matchers j.

    Entry i, j covers the samples that have both scores, so one failing matcher does not blind the rest.
    """
    present = (~np.isnan(samples)).astype(np.float64)
    count = present.T @ present
    if not count.any():
        return comoments
    origin = np.nansum(samples, axis=0) / np.maximum(present.sum(axis=0), 1)
    centred = np.nan_to_num(samples - origin)
    shift = centred.T @ present / np.maximum(count, 1)
    squares = (centred**2).T @ present - count * shift**2
    products = centred.T @ centred - count * shift * shift.T
    return join_comoments(comoments, np.stack([count, origin[:, None] + shift, squares, products]))


def join_comoments(comoments: Floats, other: Floats) -> Floats:
    count, mean, squares, products = other
    total = comoments[0] + count
    share = count / np.maximum(total, 1)
    step = mean - comoments[1]
    between = comoments[0] * share * step
    return np.stack(
        [
            total,
            comoments[1] + share * step,
            comoments[2] + squares + between * step,
            comoments[3] + products + between * step.T,
        ]
    )


def correlations(comoments: Floats) -> list[list[float | None]]:
    _, _, squares, products = comoments
    spread = np.sqrt(np.maximum(squares, 0) * np.maximum(squares.T, 0))
    return [
        [
            min(max(product / size, -1.0), 1.0) if size > 0 else None
            for product, size in zip(*row, strict=True)
        ]
        for row in zip(products.tolist(), spread.tolist(), strict=True)
    ]
