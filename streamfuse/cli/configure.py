"""`streamfuse configure`: shows or changes the settings of a running service."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from streamfuse.cli import display
from streamfuse.cli.options import Json, StreamOptions
from streamfuse.cli.send import URL_HELP, CaFile, RetrySeconds
from streamfuse.errors import SettingsError, suggest


def configure(
    url: Annotated[str, Argument(metavar="URL", help=URL_HELP)],
    *,
    scoring: StreamOptions,
    reset: Annotated[
        list[str] | None,
        Option(metavar="KEY", help="Back to its default, such as matchers.iris.quarantined. Repeatable."),
    ] = None,
    reason: Annotated[str | None, Option(metavar="TEXT", help="Stored with the change.")] = None,
    token_file: Annotated[
        Path | None,
        Option(
            metavar="FILE", help="Default: the variable STREAMFUSE_ADMIN_TOKEN, or else STREAMFUSE_TOKEN."
        ),
    ] = None,
    ca_file: CaFile = None,
    retry_seconds: RetrySeconds = 10.0,
    json: Json = False,
) -> None:
    """Change the settings of a running service. With no change, print them."""
    from streamfuse.scoring.settings import merge_layers
    from streamfuse.service.access import ADMIN_VARIABLE, read_token
    from streamfuse.service.client import Client

    if scoring.plugin:
        raise SettingsError(
            "A service loads its plugins when it starts. Give --plugin to `streamfuse serve`."
        )
    patch = {
        key: value
        for key, value in merge_layers(*scoring.layers(), {"model": scoring.model}).items()
        if value != {}
    }
    token = read_token(token_file, ADMIN_VARIABLE)
    with Client(url, token=token, ca_file=ca_file, retry_seconds=retry_seconds) as client:
        settings = client.settings()
        for key in reset or ():
            _reset(patch, key, settings)
        if not patch:
            display.show_json(settings)
            return
        _check_new(patch.get("matchers") or {}, settings["matchers"])
        change = client.configure(reason=reason, **patch)
    if json:
        display.show_json(change)
    else:
        print(*map(display.printable, _described(change, settings)), sep="\n")


def _reset(patch: dict[str, Any], key: str, settings: Mapping[str, Any]) -> None:
    """Checked here, since in a merge patch a null for an unknown key is no error."""
    paths: dict[str, tuple[str, ...]] = {name: (name,) for name in settings if name != "matchers"}
    paths |= {f"rules.{name}": ("rules", name) for name in settings["rules"]}
    for table in ("matchers", "rules"):
        for name, own in settings[table].items():
            paths |= {f"{table}.{name}.{option}": (table, name, option) for option in own}
    if key not in paths:
        raise SettingsError(f"Cannot --reset {key!r}, which is no setting. {suggest(key, paths)}")
    *tables, last = paths[key]
    for table in tables:
        patch = patch.setdefault(table, {})
        if patch is None:  # the whole table is reset already
            return
    if patch.setdefault(last, None) is not None:
        raise SettingsError(f"{key} is both given and reset.")


def _check_new(named: Mapping[str, Any], known: Mapping[str, Any]) -> None:
    """Or a slip of the finger would add a matcher, and every answer would wait for it."""
    for name, own in named.items():
        if name not in known and not own.get("mode"):
            raise SettingsError(
                f"The stream has no matcher {name!r}. {suggest(name, known)} To add one, give its --mode."
            )


def _described(change: Mapping[str, Any], before: Mapping[str, Any]) -> list[str]:
    from streamfuse.plugin.spec import parse_spec

    if not change["changed"]:
        return ["Those settings are already in force."]
    lists = {"Added": change["added"], "Starting afresh": change["reset"]}
    old, new = (parse_spec(own["fusion"])[0] for own in (before, change["settings"]))
    return [
        f"Plan {change['plan']} holds from probe {change['sequence']:,}.",
        *([f"The fusion is now {new}, not {old}, so fused scores have another scale."] * (old != new)),
        *(f"{heading}: {', '.join(names)}." for heading, names in lists.items() if names),
        *(f"{alert['state'].upper()} {alert['rule']}: {alert['message']}" for alert in change["alerts"]),
    ]
