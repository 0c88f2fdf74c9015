"""Keeps a plugin's own names apart from those that its base classes give a meaning."""

import inspect
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel

from streamfuse.errors import PluginError

_TRAINED = {"monotonic", "needs_fit", "fit"}
# In a plugin for version 1 of the interface, any other name is the author's own.
VERSION_1 = {
    "normalizer": {*_TRAINED, "bounds", "depth", "normalize", "fallback", "log_survival", "for_distances"},
    "fuser": {*_TRAINED, "accepts", "weighted", "fuse", "fitted_for"},
    "rule": {"quarantines", "also_raises", "start", "observe", "relabel", "accept", "report"},
    "reader": {"fallback", "recognizes", "read"},
    "notifier": {"send", "remind"},
}
NEW_BASES = ("Observer", "Learner", "AdditiveFuser")
LISTS_OF_NAMES = ("context_columns", "also_raises", "fused_fields", "adjustable")


def check_class(method: type[BaseModel]) -> None:
    """What can be told as soon as a class is defined."""
    if _is_base(method):
        return
    interface, kind = _interface(method), getattr(method, "kind", None)
    for option in method.model_fields:
        if option in interface:
            raise _refusal(
                method,
                f"has an option called {option!r}, a name that {interface[option].__name__} reserves. Rename "
                f"the option or, to set {interface[option].__name__}.{option}, leave out the annotation.",
            )
    if kind == "rule" and "enabled" in method.model_fields:
        raise _refusal(method, "has an option called 'enabled', which switches any rule off. Rename it.")
    if kind == "fuser" and "fpir" in method.model_fields and "fpir_thresholds" not in _defined(method):
        raise _refusal(
            method,
            "has an option called 'fpir', a name for fusers that keep their own threshold. Rename the "
            "option, or define fpir_thresholds.",
        )
    version = getattr(sys.modules.get(method.__module__), "STREAMFUSE_API", None)
    check_version(method, version)
    for name, value in _defined(method).items():
        if name in interface and (problem := _misfit(method, name, value, interface[name], version)):
            raise _refusal(
                method,
                f"defines {name!r}, a name that {interface[name].__name__} reserves: {problem}. If it means "
                "something else, rename it.",
            )


def check_version(method: type[BaseModel], version: object) -> None:
    if version == 1:
        interface = _interface(method)
        for name in _defined(method):
            if name in interface and _is_new(method, name):
                raise _refusal(
                    method,
                    f"defines {name!r} for version 1 of the plugin interface, but in version 2 "
                    f"{interface[name].__name__} gives that name a meaning. Rename it or, if it has that "
                    "meaning, set STREAMFUSE_API = 2.",
                )


def _misfit(method: type, name: str, value: Any, base: type, version: object) -> str | None:
    if name == "kind":
        return None if method.__module__.startswith("streamfuse.") else "it cannot be changed"
    usual = vars(base).get(name)
    if inspect.isfunction(usual):
        # A class that states no version, as in a notebook, may be older than the name.
        doubtful = version is None and _is_new(method, name) and base.__name__ not in NEW_BASES
        if doubtful and _parameters(value) != _parameters(usual):
            return f"it must be a method that takes ({', '.join(_parameters(usual))})"
    elif inspect.isfunction(value):
        return "it must be a value or a property, not a method"
    elif hasattr(value, "__get__"):
        return None
    elif name in LISTS_OF_NAMES and not _are_names(value):
        return 'it must be a tuple of names, such as ("one",)'
    elif name == "axes" and not (isinstance(value, Mapping) and all(map(_are_axes, value.values()))):
        return 'it must map fields to their axes, such as {"misses": ("segment", "matcher")}'
    elif isinstance(usual, bool) and _is_new(method, name) and not isinstance(value, bool):
        return "it must be true or false"
    return None


def _are_names(value: Any) -> bool:
    return isinstance(value, tuple | list) and all(isinstance(name, str) for name in value)


def _are_axes(value: Any) -> bool:
    return isinstance(value, tuple | list) and all(axis in ("segment", "matcher", None) for axis in value)


def _parameters(function: Any) -> list[str]:
    return list(inspect.signature(function).parameters) if inspect.isfunction(function) else []


def _is_new(method: type, name: str) -> bool:
    return name not in {"name", "kind", "updated", *VERSION_1.get(getattr(method, "kind", ""), (name,))}


def _is_base(owner: type) -> bool:
    return owner.__module__.startswith("streamfuse.plugin.")


def _interface(method: type) -> dict[str, type]:
    """Each reserved name, with the base class that brings it."""
    bases = filter(_is_base, method.__mro__)
    return {
        name: base
        for base in bases
        for name in _public({**inspect.get_annotations(base), **vars(base)})
        if name not in getattr(base, "model_fields", ())  # a base class's own options are inherited
    }


def _defined(method: type) -> dict[str, Any]:
    """What the plugin's own classes define, mixins included."""
    own = (owner for owner in reversed(method.__mro__) if not (_is_base(owner) or owner in BaseModel.__mro__))
    return {name: vars(owner)[name] for owner in own for name in _public(vars(owner))}


def _public(names: Mapping[str, Any]) -> Iterator[str]:
    return (name for name in names if not name.startswith(("_", "model_")))


def _refusal(method: type, what: str) -> PluginError:
    return PluginError(f"The class {method.__name__} ({method.__module__}) {what}")
