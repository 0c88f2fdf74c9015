"""Erases from settings and models what their methods have learned of some people."""

from contextlib import suppress
from typing import Any

from streamfuse.errors import SettingsError
from streamfuse.plugin import Fuser, Learner, Normalizer
from streamfuse.plugin.method import Method, blamed, describe
from streamfuse.plugin.registry import Registry
from streamfuse.runtime.configuration import Configuration
from streamfuse.runtime.erasure.erasure import Erasure

KINDS: tuple[type[Method], ...] = (Fuser, Normalizer)


def erased_configuration(old: Configuration, erasure: Erasure) -> Configuration:
    """The same one, if nothing changes."""
    layer = erased_settings(stored := old.stored(), erasure, old.registry)
    erasure.counts["learned"] += layer != stored
    return old if layer == stored else Configuration(layer, old.registry)


def erased_settings(value: Any, erasure: Erasure, registry: Registry) -> Any:
    """Any JSON value in which methods are described."""
    if isinstance(value, list):
        return [erased_settings(item, erasure, registry) for item in value]
    if not isinstance(value, dict):
        return value
    for kind in KINDS if isinstance(value.get("name"), str) else ():
        with suppress(SettingsError):  # it is of another kind, or its plugin has gone
            if isinstance(old := registry.make(kind, value), Learner):
                with blamed(old):
                    new = old.without(erasure.keys)
                return value if new is old else {key: describe(new)[key] for key in value}
    return {key: erased_settings(item, erasure, registry) for key, item in value.items()}
