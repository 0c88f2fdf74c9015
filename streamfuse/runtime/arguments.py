"""The keyword arguments that Scorer, fuse, evaluate, fit and drill share, turned into settings."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from streamfuse.errors import SettingsError
from streamfuse.plugin import AlertRule
from streamfuse.plugin.registry import Registry
from streamfuse.runtime.configuration import Configuration, ModelSource
from streamfuse.scoring.model import load_settings
from streamfuse.scoring.settings import Settings, merge_layers, read_config


class Arguments(NamedTuple):
    layer: dict[str, Any]
    model: Path | Mapping[str, Any] | None
    registry: Registry

    def settings(self) -> Settings:
        """Their methods are only named so far, and may not exist or suit each other."""
        return load_settings(self.model, self.layer, registry=self.registry)

    def configuration(self) -> Configuration:
        return Configuration.of(self.layer, model=self.model, registry=self.registry)


def read_arguments(
    *,
    distance: str | Iterable[str] | None = None,
    similarity: str | Iterable[str] | None = None,
    weights: Mapping[str, float] | None = None,
    rules: Mapping[str, Mapping[str, Any] | AlertRule] | Iterable[AlertRule] | None = None,
    config: str | os.PathLike[str] | Mapping[str, Any] | None = None,
    model: ModelSource | None = None,
    plugins: Sequence[object] | Registry = (),
    **settings: Any,
) -> Arguments:
    if "weight" in settings:
        raise SettingsError("There is no option 'weight'. Give weights={\"face\": 2}.")
    registry = plugins if isinstance(plugins, Registry) else Registry(plugins)
    options, instances = _rules(rules)
    known = [entry.method for entry in registry.entries(AlertRule).values()] if instances else []
    if new := [type(rule) for rule in instances if type(rule) not in known]:
        registry = Registry([*registry.extra, *new])
    layers = [
        config if isinstance(config, Mapping) else read_config(Path(config)) if config else {},
        settings,
        {"rules": options or None},
        {"matchers": _directions(_names("distance", distance), _names("similarity", similarity)) or None},
        {"matchers": _weights(weights) or None},
    ]
    stored = model if model is None or isinstance(model, Mapping) else Path(model)
    return Arguments(merge_layers(*layers), stored, registry)


def _names(argument: str, names: str | Iterable[str] | None) -> list[str]:
    if names is None or isinstance(names, str):
        return [] if names is None else [names]
    # {"iris": False} would otherwise be read as naming iris.
    if not isinstance(names, Iterable) or isinstance(names, Mapping):
        raise SettingsError(f'{argument} takes the names of matchers, such as ["iris"], not {names!r:.60}.')
    return list(names)


def _directions(distances: list[str], similarities: list[str]) -> dict[str, dict[str, str]]:
    for name in distances:
        if name in similarities:
            raise SettingsError(f"The matcher {name!r} is given both as a distance and as a similarity.")
    return {
        name: {"direction": "distance" if name in distances else "similarity"}
        for name in [*distances, *similarities]
    }


def _weights(weights: Mapping[str, float] | None) -> dict[str, dict[str, float]]:
    if weights is not None and not isinstance(weights, Mapping):
        raise SettingsError(f'weights takes matchers by name, such as {{"face": 2}}, not {weights!r:.60}.')
    return {name: {"weight": weight} for name, weight in (weights or {}).items()}


def _rules(rules: Any) -> tuple[Any, list[AlertRule]]:
    """Options by rule, as a config file has them, and the instances that any were taken from."""
    if rules is None or isinstance(rules, Mapping):
        named = dict(rules or {})
    else:
        listed = list(rules) if isinstance(rules, list | tuple) else [rules]
        if not all(isinstance(rule, AlertRule) for rule in listed):
            raise SettingsError(
                f"rules takes instances of rules, or their options by name, not {rules!r:.60}."
            )
        named = {rule.name: rule for rule in listed}
        if len(named) < len(listed):
            raise SettingsError("A rule is given twice. Each runs once, under its name.")
    instances = {name: rule for name, rule in named.items() if isinstance(rule, AlertRule)}
    for name, rule in instances.items():
        if name != rule.name:
            raise SettingsError(f"The rule given as {name!r} is called {rule.name!r}.")
        named[name] = {option: getattr(rule, option) for option in rule.model_fields_set}
    return named, list(instances.values())
