"""A model: the settings that decide a fused score, with what was learned, as versioned JSON."""

import json
import os
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from streamfuse.errors import SettingsError
from streamfuse.plugin import Fuser, Normalizer
from streamfuse.plugin.chain import steps_of
from streamfuse.plugin.method import describe
from streamfuse.plugin.registry import Registry
from streamfuse.scoring.plan import Plan
from streamfuse.scoring.planning import draft_plan, make_plan
from streamfuse.scoring.settings import FittedSettings, Settings, make_settings, merge_layers

FORMAT = "streamfuse-model"
VERSION = 2  # version 1 has no `thresholds`
# Settings of a matcher that an operator changes without touching what was learned.
OF_A_STREAM = ("mode", "quarantined")

Layer = Mapping[str, Any]


class Model(dict[str, Any]):
    """The contents of a model file. `fuse`, `evaluate` and `Scorer` take it, or its file, as `model=`."""

    @property
    def threshold(self) -> float | None:
        """The lowest fused score that is a match, where all matchers count."""
        threshold: float | None = self["settings"]["threshold"]
        return threshold

    def save(self, path: str | os.PathLike[str]) -> None:
        write_model(Path(path), self)

    def __repr__(self) -> str:
        settings = self["settings"]
        facts = {
            "fusion": settings["fusion"]["name"],
            "matchers": list(settings["matchers"]),
            "threshold": self.threshold,
        }
        return f"Model({', '.join(f'{key}={value!r}' for key, value in facts.items())})"


def frozen_model(plan: Plan, probes: int) -> Model:
    """A stream's plan, with all that it has learned. As a model it learns no more."""
    return Model(
        describe_model(plan, {"probes": probes, "input": None, "threshold": None, "plan": plan.version})
    )


def describe_model(plan: Plan, training: Layer) -> dict[str, Any]:
    described = plan.describe()
    described["matchers"] = {
        name: {key: value for key, value in described["matchers"][name].items() if key not in OF_A_STREAM}
        for name in plan.active
    }
    return {
        "format": FORMAT,
        "version": VERSION,
        "written_by": f"streamfuse {version('streamfuse')}",
        "training": training,
        "settings": {
            key: described[key] for key in ("threshold", "thresholds", "cutoff", "fusion", "matchers")
        },
    }


def write_model(path: Path, model: Layer) -> None:
    # Renamed into place, so that a service that starts meanwhile never reads half a model.
    unfinished = path.with_name(f".{path.name}.part")
    unfinished.write_text(json.dumps(model, indent=2, allow_nan=False) + "\n", encoding="utf-8")
    unfinished.replace(path)


def read_model(source: Path | Layer) -> dict[str, Any]:
    """A model's file, or its contents, as checked JSON."""
    path = source if isinstance(source, Path) else "The model"
    refusal = f"{path} is not a model from `streamfuse fit`"
    try:
        model = json.loads(source.read_bytes() if isinstance(source, Path) else json.dumps(source))
    except OSError as error:
        raise SettingsError(f"Cannot read {path}: {error.strerror}.") from error
    except (TypeError, ValueError, RecursionError) as error:
        raise SettingsError(f"{refusal}: {error}.") from error
    if not isinstance(model, dict) or model.get("format") != FORMAT:
        raise SettingsError(f"{refusal}.")
    if model.get("version") not in (1, VERSION):
        raise SettingsError(
            f"{path} is a model of version {model.get('version')!r}, and this streamfuse reads up to "
            f"version {VERSION}. Upgrade streamfuse, or fit the model again."
        )
    layer = model.get("settings")
    if not isinstance(layer, dict) or not make_settings(layer, place=str(path)).matchers:
        raise SettingsError(f"{refusal}: it names no matchers.")
    return model


def load_settings(model: Path | Layer | None, *layers: Layer, registry: Registry) -> Settings:
    """The layers on top of a model, if there is one. They may repeat what it holds, but not change it."""
    if model is None:
        return make_settings(*layers)
    stored, given = read_model(model)["settings"], merge_layers(*layers)
    subject = f"The model {model}" if isinstance(model, Path) else "The model"
    names = list(stored["matchers"])
    if "threshold" in given:  # the user's own replaces all that were learned
        stored.pop("thresholds", None)
        for own in stored["matchers"].values():
            own.pop("threshold_without", None)
    # A setting for all matchers replaces what the model has for each.
    general = {key: given[key] for key in ("normalizer", "missing") if key in given}
    wanted = make_settings(stored, {"matchers": dict.fromkeys(names, general)}, given)
    try:
        fitted = make_plan(
            FittedSettings(**dict(make_settings(stored)), fitted_for=tuple(names)), names, registry
        )
    except SettingsError as error:
        raise SettingsError(f"{subject} cannot be used. {error}") from error
    counting = {name: wanted.matchers[name].model_copy(update={"mode": "active"}) for name in names}
    asked = FittedSettings(**{**dict(wanted), "matchers": counting, "fitted_for": names})
    if change := _first_change(fitted, draft_plan(asked, names, registry)):
        raise SettingsError(
            f"{subject} was fitted with another {change}, and what it learned would no longer hold. "
            "Leave that setting out, or run `streamfuse fit` again with it."
        )
    matchers = {
        own.name: wanted.matchers[own.name].model_copy(update={"normalizer": own.normalizer})
        for own in fitted.matchers
    }
    learned = {"fusion": fitted.fuser, "matchers": {**wanted.matchers, **matchers}, "fitted_for": names}
    return FittedSettings(**{**dict(wanted), **learned})


def _first_change(fitted: Plan, wanted: Plan) -> str | None:
    if wanted.fpir not in (None, fitted.fpir):
        return "fpir"
    if not _agrees(fitted.fuser, wanted.fuser):
        return f"fuser ({fitted.fuser.name})"
    if fitted.cutoff != wanted.cutoff:
        return "cutoff"
    for old, new in zip(fitted.matchers, wanted.matchers, strict=True):
        if old.distance != new.distance:
            return f"direction for {old.name!r}"
        if old.weight != new.weight:
            return f"weight for {old.name!r} ({old.weight:g})"
        steps, others = steps_of(old.normalizer), steps_of(new.normalizer)
        if len(steps) != len(others) or not all(map(_agrees, steps, others)):
            return f"normalizer for {old.name!r} ({'+'.join(step.name for step in steps)})"
    return None


def _agrees(fitted: Normalizer | Fuser, wanted: Normalizer | Fuser) -> bool:
    """Equal but for the options that `wanted` has yet to learn."""
    known = describe(fitted)
    return all(
        known.get(key) == value or (value is None and wanted.needs_fit)
        for key, value in describe(wanted).items()
    )
