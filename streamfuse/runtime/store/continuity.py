"""How a process takes up a stored stream."""

import json
import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from streamfuse.errors import SettingsError
from streamfuse.runtime.checkpoint import Checkpoint
from streamfuse.runtime.configuration import Configuration, Layer, patch_between

log = logging.getLogger(__name__)


def check_origin(directory: Path, stored: dict[str, Any], audit: dict[str, Any]) -> None:
    """Compare the records of two starts."""
    if (stored["input"] is None) != (audit["input"] is None):
        command = "serve" if stored["input"] is None else "run"
        raise SettingsError(f"{directory} belongs to `streamfuse {command}`. Choose another --out.")
    if stored["input"] != audit["input"]:
        raise SettingsError(
            f"{directory} was made from other input, or the files have changed. "
            "Use --overwrite or another --out."
        )
    # Not refused, since mending a plugin is a good reason to continue.
    for origin in stored["plugins"]:
        if origin not in audit["plugins"] and not origin.endswith(f"(streamfuse {stored['version']})"):
            log.warning(
                "The plugin %s has changed or gone. What it gave so far stays in the results.", origin
            )


def restart(step: Checkpoint, directory: Path, before: Layer, now: Layer, live: bool) -> None:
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
        raise SettingsError(f"The settings do not fit the stream stored in {directory}: {error}") from error
    if step.plans and changes:
        afresh = f" These start afresh: {', '.join(reset)}." if reset else ""
        changed = json.dumps({key: "..." if key == "model" else value for key, value in changes.items()})
        log.warning("The settings change from probe %s: %s.%s", f"{step.snapshot.probes:,}", changed, afresh)


def _restart_patch(stored: Configuration, before: Layer, now: Layer) -> Layer:
    patch = patch_between(before, now)
    if patch.get("model"):  # it replaces methods and thresholds, so any that the flags name are given again
        patch = {**patch, **now, "matchers": {**patch.get("matchers", {}), **now["matchers"]}}
    listed, known = now["matchers"], stored.settings.matchers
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
