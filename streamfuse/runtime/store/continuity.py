"""Whether a process may take up a stored stream."""

import json
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from streamfuse.errors import SettingsError

log = logging.getLogger(__name__)


def check_continuity(directory: Path, stored: dict[str, Any], audit: dict[str, Any]) -> None:
    """Compare two audit records. Settings and rules that are new since the stored one do not count."""
    if (stored["input"] is None) != (audit["input"] is None):
        command = "serve" if stored["input"] is None else "run"
        raise SettingsError(f"{directory} belongs to `streamfuse {command}`. Choose another --out.")
    if stored["input"] != audit["input"]:
        raise SettingsError(
            f"{directory} was made from other input, or the files have changed. "
            "Use --overwrite or another --out."
        )
    before, now = stored["settings"], json.loads(json.dumps(audit["settings"]))
    if audit["input"] is None:
        _drop_adjustable(before)
    differences = list(_differences("", before, now))
    if list(before["matchers"]) != list(now["matchers"]):
        differences = [f"the matchers were {', '.join(before['matchers'])}, not {', '.join(now['matchers'])}"]
    if differences:
        raise SettingsError(
            f"The settings do not fit the stream stored in {directory}: {differences[0]}. "
            "Restore them, or choose another --out."
        )
    # Not refused, since mending a plugin is a good reason to continue. Our own give the same answers.
    for origin in stored["plugins"]:
        if origin not in audit["plugins"] and not origin.endswith(f"(streamfuse {stored['version']})"):
            log.warning(
                "The plugin %s has changed or gone. What it gave so far stays in the results.", origin
            )


def _drop_adjustable(settings: dict[str, Any]) -> None:
    """An operator may turn these on a live stream: no stored figure rests on them."""
    del settings["threshold"], settings["quarantine"]
    for own in settings["matchers"].values():
        del own["threshold_without"]
    settings["rules"].get("system_error", {}).pop("expected_rejections", None)


def _differences(place: str, before: Any, now: Any) -> Iterator[str]:
    if isinstance(before, dict) and isinstance(now, dict):
        for key, value in before.items():
            yield from _differences(f"{place}.{key}".lstrip("."), value, now.get(key))
    elif isinstance(before, list) and isinstance(now, list) and len(before) == len(now):
        for pair in zip(before, now, strict=True):
            yield from _differences(place, *pair)
    elif before != now:
        yield f"{place} was {json.dumps(before):.80}, not {json.dumps(now):.80}"
