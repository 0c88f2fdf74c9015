"""The Python front door."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa

from streamfuse.batch.validate import check_arrow, check_schema, find_matchers, require_batch
from streamfuse.errors import InputError
from streamfuse.plugin import Alert
from streamfuse.plugin.chain import NormalizerSpec
from streamfuse.plugin.registry import Registry
from streamfuse.plugin.spec import Spec
from streamfuse.runtime.engine import Engine, LocalEngine
from streamfuse.runtime.pipeline import Pipeline
from streamfuse.scoring.model import load_settings
from streamfuse.scoring.plan import Plan, check_fitted, check_settings, make_plan
from streamfuse.scoring.settings import read_config


class Scorer:
    """Scores one stream, batch after batch. Statistics, alerts and quarantines carry over.

    The defaults are `normalizer="surprisal"`, `fusion="sum"` and `top=10`. Arguments override `config`, a
    TOML file with the same keys. `matchers` maps names to their `normalizer`, `direction`, `weight` and
    `missing`; `rules` maps alert rules to their options. `plugins` takes paths of Python files, and modules
    or objects with hooks. `model` is a file from `streamfuse fit`.

    The stream's matchers are those of its first batch. A batch that raises changes nothing.

    >>> from streamfuse import make_batch
    >>> batch = make_batch(["p"], {"face": [{"ann": 0.9, "bo": 0.2}], "finger": [{"ann": 40, "cy": 3}]})
    >>> Scorer().score(batch)["candidates"].to_pylist()
    [['ann', 'bo', 'cy']]
    """

    def __init__(
        self,
        normalizer: NormalizerSpec | None = None,
        fusion: Spec | None = None,
        top: int | None = None,
        *,
        threshold: float | None = None,
        cutoff: float | None = None,
        missing: float | str | None = None,
        ids: str | None = None,
        exclude_self: bool | None = None,
        quarantine: bool | None = None,
        matchers: Mapping[str, Mapping[str, Any]] | None = None,
        rules: Mapping[str, Mapping[str, Any]] | None = None,
        config: str | os.PathLike[str] | None = None,
        model: str | os.PathLike[str] | None = None,
        plugins: Sequence[object] = (),
    ) -> None:
        given = {
            "normalizer": normalizer,
            "fusion": fusion,
            "top": top,
            "threshold": threshold,
            "cutoff": cutoff,
            "missing": missing,
            "ids": ids,
            "exclude_self": exclude_self,
            "quarantine": quarantine,
            "matchers": matchers,
            "rules": rules,
        }
        self._registry = Registry(plugins)
        layers = (read_config(Path(config)) if config else {}, given)
        self._settings = load_settings(Path(model) if model else None, *layers, registry=self._registry)
        check_fitted(check_settings(self._settings, self._registry))
        self._pipeline: Pipeline | None = None
        self.alerts: list[Alert] = []

    def score(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """One row of results per probe."""
        (results,) = self.score_all([batch])
        return results

    def score_all(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """The results of each batch, in order. On Ray, later batches are scored meanwhile."""
        checked = (check_arrow(require_batch(batch)) for batch in batches)
        first = next(checked, None)
        if first is None:
            return
        pipeline = self._pipeline or self._start(first.schema)
        try:
            for step in pipeline.process(chain([first], checked)):
                self._pipeline = pipeline
                self.alerts += step.alerts
                yield step.results
        finally:
            if self._pipeline is None:
                pipeline.engine.close()

    def accept(self, matcher: str) -> None:
        """Take this matcher's present scores as normal, after a deliberate change such as an upgrade."""
        if self._pipeline is None:
            raise InputError("No probe has been scored yet, so there is nothing to accept.")
        self.alerts += self._pipeline.accept(matcher).alerts

    def summary(self) -> dict[str, Any]:
        """The figures of summary.json, so far."""
        if self._pipeline is None:
            return {"probes": 0, "labelled": 0, "rank1": None, "matchers": {}, "open_alerts": [], "rules": {}}
        return self._pipeline.summary()

    def _start(self, schema: pa.Schema) -> Pipeline:
        matchers = find_matchers(schema)
        check_schema(schema, matchers)
        return Pipeline(self._engine(make_plan(self._settings, matchers, self._registry)))

    def _engine(self, plan: Plan) -> Engine:
        return LocalEngine(plan)
