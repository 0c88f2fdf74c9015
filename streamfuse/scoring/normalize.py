"""One normalizer on one NumPy matrix."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from streamfuse.arrays import Floats, frozen
from streamfuse.batch.schema import SCORE_LIMIT
from streamfuse.errors import InputError, SettingsError
from streamfuse.plugin import Normalizer, Rows
from streamfuse.plugin.chain import make_normalizer
from streamfuse.plugin.registry import Registry
from streamfuse.plugin.spec import parse_spec
from streamfuse.scoring.calls import normalized
from streamfuse.scoring.context import no_context
from streamfuse.scoring.planning import require_fitted


def normalize(matrix: ArrayLike, normalizer: str | Normalizer = "surprisal", /, **options: Any) -> Floats:
    """Normalize probes x gallery similarities, or a single row. A failed comparison stays NaN.

    >>> normalize([[9.0, 3.0, 3.0, 3.0, 3.0, 3.0]], "wscore", tail=5).round(3).tolist()
    [[1.0, 0.5, 0.5, 0.5, 0.5, 0.5]]
    """
    method = _method(normalizer, options)
    require_fitted(method)
    try:
        given = np.asarray(matrix, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"Expected a probes x gallery matrix of numbers: {error}") from error
    if given.ndim not in (1, 2):
        raise InputError(f"Expected a probes x gallery matrix, got an array of shape {given.shape}.")
    if not given.size:
        return given.copy()
    scores = frozen(np.atleast_2d(np.where(np.abs(given) < SCORE_LIMIT, given, np.nan)))
    rows = Rows.of(scores, method.depth, context=no_context(method.context_columns, len(scores)))
    results = normalized(method, scores, rows)
    return np.where(np.isnan(scores), np.nan, results).reshape(given.shape)


def _method(normalizer: str | Normalizer, options: dict[str, Any]) -> Normalizer:
    if not options:
        return make_normalizer(normalizer, _installed())
    if not isinstance(normalizer, str):
        raise SettingsError("Options go with a normalizer's name, not with an instance.")
    name, inline = parse_spec(normalizer)
    return make_normalizer({**inline, **options, "name": name}, _installed())


@cache
def _installed() -> Registry:
    return Registry()
