"""How a process takes up a stored stream."""

import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from hashlib import sha256
from typing import Any

from streamfuse.errors import SettingsError, suggest
from streamfuse.plugin import AlertRule
from streamfuse.plugin.registry import Registry
from streamfuse.runtime.checkpoint import Checkpoint
from streamfuse.runtime.configuration import (
    MODEL_KEYS,
    MODEL_MATCHER_KEYS,
    Configuration,
    Layer,
    patch_between,
    refuse_misspelt,
)
from streamfuse.runtime.store.location import Location

log = logging.getLogger(__name__)


def check_origin(location: Location, stored: dict[str, Any], audit: dict[str, Any]) -> None:
    """Compare the records of two starts."""
    if (stored["input"] is None) != (audit["input"] is None):
        command = "serve" if stored["input"] is None else "run"
        raise SettingsError(f"{location} belongs to `streamfuse {command}`. Choose another --out.")
    if stored["input"] != audit["input"]:
        raise SettingsError(
            f"{location} was made from other input, or the files have changed. "
            "Use --overwrite or another --out."
        )
    # Not refused, since mending a plugin is a good reason to continue.
    for origin in stored["plugins"]:
        if origin not in audit["plugins"] and not origin.endswith(f"(streamfuse {stored['version']})"):
            log.warning(
                "The plugin %s has changed or gone. What it gave so far stays in the results.", origin
            )


def check_partitions(location: Location, stored: int | None, given: int | None) -> None:
    if stored != given:
        has, start = (
            (f"has {stored} partitions", f"with --partitions {stored}")
            if stored
            else ("is not partitioned", "without --partitions")
        )
        raise SettingsError(
            f"The stream in {location} {has}, and that cannot change. "
            f"Start it {start}, or choose another --out."
        )


def installed(layer: Layer, registry: Registry) -> Layer:
    """Stored settings, less those of the rules that have gone with their plugins."""
    rules = {name: own for name, own in layer.get("rules", {}).items() if name in registry.entries(AlertRule)}
    return {**layer, "rules": rules} if "rules" in layer else layer


def stored_configuration(location: Location, layer: Layer, registry: Registry) -> Configuration:
    configuration = Configuration(installed(layer, registry), registry)
    try:
        _ = configuration.plan
    except SettingsError as error:
        raise SettingsError(
            f"The stream stored in {location} cannot be taken up without its methods. {error} "
            "Start it with their plugins, and change its settings before you remove one."
        ) from error
    return configuration


def flags_of(
    given: Configuration, matchers: Sequence[str] | None, before: Layer, stored: Configuration
) -> Layer:
    """This start's flags with their matchers. They need only make sense together with the stored settings."""
    flags = given.stored()
    named, running = flags.get("matchers", {}), stored.plan.names
    names = list(matchers or [*before["matchers"], *(name for name in named if name in running)])
    for name, own in named.items():
        if name not in names and "mode" not in own:
            raise SettingsError(
                f"The settings name a matcher {name!r} that is not in --matchers. {suggest(name, names)}"
            )
    return {**flags, "matchers": {name: named.get(name, {}) for name in (*names, *named)}}


def remembered(flags: Layer) -> Layer:
    """As they are kept for the next start. A model becomes a digest, which an erasure need not change."""
    if not isinstance(flags.get("model"), dict):
        return flags
    return {**flags, "model": sha256(json.dumps(flags["model"], sort_keys=True).encode()).hexdigest()}


def restart(step: Checkpoint, location: Location, before: Layer, now: Layer, live: bool) -> None:
    """Apply what differs between the flags of the last start and of this one.

    So a restart with the same flags keeps whatever was changed while the stream ran.
    """
    old = step.snapshot.configuration
    patch = _restart_patch(old, before, now)
    try:
        new = old.changed(patch) if live else old.patched(patch)
        if not live:
            for difference in _differences("", old.plan.describe(), new.plan.describe()):
                raise SettingsError(f"{difference}. Restore them, or choose another --out.")
        changes = patch_between(old.stored(), new.stored())
        reset = step.reconfigure(new, "A restart with other settings or plugins.", changes)
    except SettingsError as error:
        raise SettingsError(f"The settings do not fit the stream stored in {location}: {error}") from error
    if step.plans and changes:
        afresh = f" These start afresh: {', '.join(reset)}." if reset else ""
        changed = json.dumps({key: "..." if key == "model" else value for key, value in changes.items()})
        log.warning("The settings change from probe %s: %s.%s", f"{step.snapshot.probes:,}", changed, afresh)


def _restart_patch(stored: Configuration, before: Layer, now: Layer) -> Layer:
    patch = patch_between(before, remembered(now))
    if patch.get("model"):  # it replaces methods and thresholds, so any that the flags name are given again
        patch |= {key: now[key] for key in ("model", *MODEL_KEYS) if key in now}
        for name, own in now["matchers"].items():
            again = {key: own[key] for key in MODEL_MATCHER_KEYS if key in own}
            patch.setdefault("matchers", {}).setdefault(name, {}).update(again)
    listed, known = now["matchers"], stored.settings.matchers
    # How to read a matcher's scores is a fact about it. A forgotten flag must not turn them upside down.
    for own in (patch, *filter(None, patch.get("matchers", {}).values())):
        for key in ("direction", "missing"):
            if own.get(key, True) is None:
                del own[key]
    for name in listed.keys() - before["matchers"].keys() - known.keys():
        refuse_misspelt(name, listed[name].get("mode"), before["matchers"].keys() - listed.keys())
    for name in before["matchers"].keys() - listed.keys():
        patch.setdefault("matchers", {})[name] = {"mode": "off"}
    for name in listed.keys() - before["matchers"].keys():
        if name in known and known[name].mode == "off":
            patch["matchers"][name] = {"mode": None, **listed[name]}
    return patch


def _differences(place: str, before: Any, now: Any) -> Iterator[str]:
    if isinstance(before, Mapping) and isinstance(now, Mapping):
        for key in {**before, **now}:
            yield from _differences(f"{place}.{key}".lstrip("."), before.get(key), now.get(key))
    elif isinstance(before, list) and isinstance(now, list) and len(before) == len(now):
        for pair in zip(before, now, strict=True):
            yield from _differences(place, *pair)
    elif before != now:
        yield f"{place} was {json.dumps(before):.80}, not {json.dumps(now):.80}"
