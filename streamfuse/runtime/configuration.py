"""A stream's settings, and how they change: by a JSON merge patch that is shaped like the TOML file."""

import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any

import pyarrow as pa

from streamfuse.batch.direction import shown_directions
from streamfuse.errors import SettingsError, suggest
from streamfuse.monitor.changes import scale_of
from streamfuse.plugin.chain import Chain
from streamfuse.plugin.method import Method, describe
from streamfuse.plugin.registry import Registry
from streamfuse.scoring.context import require_context
from streamfuse.scoring.model import load_settings, read_model
from streamfuse.scoring.plan import Plan
from streamfuse.scoring.planning import check_fitted, check_settings, make_plan
from streamfuse.scoring.settings import FIXED_FUSER, Settings, is_table, make_settings, merge_layers

Layer = dict[str, Any]
ModelSource = str | os.PathLike[str] | Mapping[str, Any]

# What a model decides, for the stream and for each matcher. A new model replaces all of it.
MODEL_KEYS = ("normalizer", "fusion", "cutoff", "threshold", "thresholds", "fpir")
MODEL_MATCHER_KEYS = ("normalizer", "direction", "weight", "threshold_without")


@dataclass(frozen=True)
class Configuration:
    """`layer` holds what the user gave, without defaults, and under "model" the contents of any model."""

    layer: Layer
    registry: Registry

    @classmethod
    def of(
        cls, *layers: Mapping[str, Any], model: ModelSource | None = None, registry: Registry | None = None
    ) -> "Configuration":
        """Later layers win. It is checked as far as it can be before the matchers are known."""
        layer = merge_layers(*layers)
        return cls({**layer, "model": _read(model)} if model else layer, registry or Registry())._checked()

    @cached_property
    def settings(self) -> Settings:
        given = dict(self.layer)
        return load_settings(given.pop("model", None), given, registry=self.registry)

    @cached_property
    def plan(self) -> Plan:
        """For the matchers that it names."""
        return make_plan(self.settings, list(self.layer.get("matchers", {})), self.registry)

    @cached_property
    def digest(self) -> str:
        """The same for the same settings, in any process."""
        return sha256(json.dumps(self.stored(), sort_keys=True).encode()).hexdigest()

    def for_input(self, matchers: Sequence[str], schema: pa.Schema) -> "Configuration":
        """For a stream whose input begins with this schema, which may show its matchers' directions."""
        if (by := self.settings.by) and by not in schema.names:
            raise SettingsError(
                f"The input has no column {by!r} to make segments by. {suggest(by, schema.names)}"
            )
        declared = {name for name, own in self.settings.matchers.items() if own.direction}
        shown = {
            name: {"direction": way} for name, way in shown_directions(schema).items() if name not in declared
        }
        started = replace(self, layer=apply_patch(self.layer, {"matchers": shown})).for_matchers(matchers)
        require_context(started.plan, schema)
        return started

    def for_matchers(self, names: Sequence[str]) -> "Configuration":
        """For a stream that starts with these. Settings for any other are refused, unless it has a mode."""
        plan, named = make_plan(self.settings, names, self.registry), self.layer.get("matchers", {})
        matchers = {name: named.get(name, {}) for name in (*plan.names, *plan.retired)}
        return replace(self, layer={**self.layer, "matchers": matchers})

    def patched(self, patch: Mapping[str, Any]) -> "Configuration":
        """Null puts a setting back to its default. A matcher is never forgotten: null retires it."""
        if not isinstance(patch, Mapping):
            raise SettingsError("A change of settings is an object with the keys of the TOML file.")
        layer, patch, named = self.layer, dict(patch), set(patch)
        if "matchers" in patch:
            patch["matchers"] = self._matcher_changes(patch["matchers"])
        if "model" in patch:
            layer = self._with_model(patch.pop("model"))
        new = replace(self, layer=apply_patch(layer, patch))
        # To withdraw a threshold or a weight is not to ask for another fuser.
        if (
            self.settings.fuser == FIXED_FUSER != new.settings.fuser
            and not {"fusion", "fpir", "model"} & named
        ):
            new = replace(new, layer={**new.layer, "fusion": FIXED_FUSER})
        return new._checked()

    def changed(self, patch: Mapping[str, Any]) -> "Configuration":
        """Patched, and checked in full for a stream that is running with these settings."""
        new = self.patched(patch)
        before, after = scale_of(self.plan), scale_of(new.plan)
        if before == after or new.plan.threshold is None or patch.get("model"):
            return new
        if self.layer.get("model") and self.plan.set_thresholds and new.plan.decision == self.plan.decision:
            return new  # a model's methods cannot change, and its thresholds follow the matchers that count
        if patch.get("threshold") is None:
            what = next(key for key in after if before.get(key) != after[key])
            raise SettingsError(
                f"Changing {what} puts fused scores on another scale, where the threshold of "
                f"{new.plan.threshold:g} means something else. Give a threshold with this change, or a model."
            )
        # Any that were raised for an absent matcher are on the old scale too.
        return replace(self, layer=_without(self.layer, ("thresholds",), ("threshold_without",))).patched(
            patch
        )

    def stored(self) -> Layer:
        """The layer as JSON."""
        given = dict(self.layer)
        model = {"model": given.pop("model")} if "model" in given else {}
        return {**make_settings(_described(given)).model_dump(mode="json", exclude_unset=True), **model}

    def shown(self) -> Layer:
        """Every setting in force, as JSON in the shape of the TOML file."""
        shown: Layer = _described(dict(self.settings))
        shown.pop("fitted_for", None)
        shown["fusion"] = _described(self.settings.fuser)
        shown["thresholds"] = [own.model_dump(mode="json") for own in self.settings.thresholds]
        draft = check_settings(self.settings, self.registry)
        shown["matchers"] = {name: _described(dict(own)) for name, own in self.settings.matchers.items()}
        rules = {rule.name: rule.model_dump(mode="json") for rule in draft.rules}
        shown["rules"] = {name: {"enabled": False} for name in shown["rules"]} | {
            name: {"enabled": True, **options} for name, options in rules.items()
        }
        if "model" in self.layer:
            shown["normalizer"] = self.layer.get("normalizer")  # the model gives each matcher its own
        return {**shown, "model": self.layer.get("model")}

    def _with_model(self, source: ModelSource | None) -> Layer:
        """How to read a matcher's scores is a fact about it, which stays unless the new model says."""
        model = None if source is None else _read(source)
        layer = _without(self.layer, MODEL_KEYS, MODEL_MATCHER_KEYS) if model else dict(self.layer)
        layer.pop("model", None)
        reading = {
            name: own.model_dump(include={"direction", "missing"}, exclude_none=True)
            for name, own in self.settings.matchers.items()
            if name in self.layer.get("matchers", {})
            and not (model and name in model["settings"]["matchers"])
        }
        return {**apply_patch(layer, {"matchers": reading}), **({"model": model} if model else {})}

    def _checked(self) -> "Configuration":
        check_fitted(check_settings(self.settings, self.registry))
        return self

    def _matcher_changes(self, changes: Any) -> Layer:
        if not isinstance(changes, Mapping):
            raise SettingsError(f"matchers takes a table for each matcher that changes, not {changes!r:.80}.")
        known = self.layer.get("matchers", {})
        return {
            name: {"mode": "off"} if own is None else own
            for name, own in changes.items()
            if own is not None or name in known
        }


def apply_patch(layer: Mapping[str, Any], patch: Mapping[str, Any]) -> Layer:
    """As in RFC 7386, except that a method is replaced whole: another's options would not suit it."""
    patched = dict(layer)
    for key, value in patch.items():
        if value is None:
            patched.pop(key, None)
        elif is_table(value):
            below = patched.get(key)
            patched[key] = apply_patch(below if isinstance(below, Mapping) else {}, value)
        else:
            patched[key] = value
    return patched


def patch_between(old: Mapping[str, Any], new: Mapping[str, Any], whole: Sequence[str] = ("model",)) -> Layer:
    """Names each value that differs, and nothing else. Tables under a key in `whole` count as one value."""
    patch: Layer = {}
    for key in {**old, **new}:
        before, after = old.get(key), new.get(key)
        if key not in whole and all(value is None or is_table(value) for value in (before, after)):
            if (inner := patch_between(before or {}, after or {}, ())) or (
                before is None and after is not None
            ):
                patch[key] = inner
        elif before != after:
            patch[key] = after
    return patch


def refuse_misspelt(name: str, mode: str | None, known: Iterable[str]) -> None:
    """To name a new matcher adds it, so a slip would add one in the place of the one that was meant."""
    for own in get_close_matches(name[:1000], known, cutoff=0.75) if mode not in ("active", "shadow") else ():
        if own not in name and re.sub(r"\d", "", own) != re.sub(r"\d", "", name):  # unlike face2
            raise SettingsError(
                f"The stream has no matcher {name!r}. Did you mean {own!r}? To add it, give it the mode "
                '"active" or "shadow".'
            )


def _read(model: ModelSource) -> Layer:
    return read_model(Path(model) if isinstance(model, str | os.PathLike) else model)


def _without(layer: Layer, keys: Sequence[str], matcher_keys: Sequence[str]) -> Layer:
    matchers = dict.fromkeys(layer.get("matchers", {}), dict.fromkeys(matcher_keys))
    return apply_patch(layer, {**dict.fromkeys(keys), "matchers": matchers})


def _described(value: Any) -> Any:
    if isinstance(value, Method):
        return _described(value.steps) if isinstance(value, Chain) else describe(value)
    if isinstance(value, Mapping):
        return {key: _described(item) for key, item in value.items()}
    return list(map(_described, value)) if isinstance(value, list | tuple) else value
