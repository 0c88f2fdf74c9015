"""What a user can set, from Python, the command line or a TOML file."""

import math
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from streamfuse.errors import SettingsError
from streamfuse.plugin.method import Method
from streamfuse.plugin.spec import explain_invalid

MAX_TOP = 10_000
DEFAULT_FUSER, FIXED_FUSER = "adaptive", "sum"


def _check_spec(spec: Any) -> Any:
    steps = spec if isinstance(spec, list | tuple) else [spec]
    if not all(isinstance(step, str | Mapping | Method) for step in steps):
        raise ValueError('expected a name such as "wscore:tail=7", or a table with a name')
    return spec


def _check_number(value: Any) -> Any:
    if isinstance(value, bool):  # `threshold = false` would be read as 0
        raise ValueError("expected a number; to have none, leave it out")
    return value


def _check_missing(value: Any) -> Any:
    if value == "none":
        return value
    with suppress(TypeError, ValueError):
        if not isinstance(value, bool) and math.isfinite(float(value)):
            return float(value)
    raise ValueError('expected a finite number, or "none" if no score marks a failure')


MethodSpec = Annotated[Any, AfterValidator(_check_spec)]
Number = Annotated[float, BeforeValidator(_check_number)]
Missing = Annotated[float | Literal["none"], BeforeValidator(_check_missing)]


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class MatcherSettings(_Table):
    mode: Literal["active", "shadow", "off"] = "active"
    quarantined: bool | None = None  # set by hand, it overrules the alerts
    normalizer: MethodSpec = None
    direction: Literal["similarity", "distance"] | None = None
    weight: Number = Field(1.0, gt=0)
    missing: Missing | None = None
    threshold_without: Number | None = None


class SetThreshold(_Table):
    """The threshold where exactly these matchers count."""

    matchers: tuple[str, ...]
    threshold: Number


class Settings(_Table):
    normalizer: MethodSpec = "surprisal"
    fusion: MethodSpec = None
    top: Annotated[int, BeforeValidator(_check_number)] = Field(10, ge=1, le=MAX_TOP)
    threshold: Number | None = None
    thresholds: tuple[SetThreshold, ...] = ()
    fpir: Number | None = Field(None, gt=0, lt=1)
    cutoff: Number | None = Field(None, gt=0, le=1)
    missing: Missing | None = None
    ids: Literal["same", "different"] | None = None
    exclude_self: bool = False
    quarantine: bool = True
    by: str | None = Field(None, min_length=1)
    matchers: dict[str, MatcherSettings] = {}
    rules: dict[str, dict[str, Any]] = {}

    @property
    def fuser(self) -> Any:
        """The one that is named, or else the default that suits the other settings."""
        if self.fusion is not None:
            return self.fusion
        # Each of these is, or shapes, a number on a fixed scale.
        active = (own for own in self.matchers.values() if own.mode == "active")
        of_matchers = (own.normalizer or "weight" in own.model_fields_set for own in active)
        numbers = (self.threshold, self.cutoff)
        fixed = "normalizer" in self.model_fields_set or any(of_matchers) or numbers != (None, None)
        return FIXED_FUSER if fixed else DEFAULT_FUSER

    def with_directions(self, shown: Mapping[str, str]) -> Self:
        """Take the directions that the input shows, for the matchers that have none."""
        matchers = dict(self.matchers)
        for name, direction in shown.items():
            own = matchers.get(name, MatcherSettings())
            matchers[name] = own.model_copy(update={"direction": own.direction or direction})
        return self.model_copy(update={"matchers": matchers})


class FittedSettings(Settings):
    """Settings from a model."""

    fitted_for: tuple[str, ...]  # no other matcher may count


def merge_layers(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Later layers win. A value of None leaves the earlier one in force."""
    return reduce(_merge, layers, {})


def make_settings(*layers: Mapping[str, Any], place: str = "the settings") -> Settings:
    try:
        return Settings.model_validate(merge_layers(*layers))
    except ValidationError as error:
        nested = len(error.errors()[0]["loc"]) > 1
        known = (MatcherSettings if nested else Settings).model_fields
        raise SettingsError(f"In {place}, {explain_invalid(error, known)}") from error


def read_config(path: Path) -> dict[str, Any]:
    """A checked layer of settings from a TOML file."""
    try:
        layer = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise SettingsError(f"Cannot read {path}: {error.strerror}.") from error
    except ValueError as error:
        raise SettingsError(f"{path} is not TOML in UTF-8: {error}.") from error
    make_settings(layer, place=str(path))
    return layer


def is_table(value: Any) -> bool:
    """Whether it merges key by key. A table with a name is one method, whose options suit no other."""
    return isinstance(value, Mapping) and not isinstance(value.get("name"), str)


def _merge(base: Mapping[str, Any], layer: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in layer.items():
        if is_table(value):
            below = merged.get(key)
            merged[key] = _merge(below if isinstance(below, Mapping) else {}, value)
        elif value is not None:
            merged[key] = value
    return merged
