"""`streamfuse plugins`: what can be named in the settings, and where it comes from."""

import inspect
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

from streamfuse.cli import display
from streamfuse.cli.options import Json, Plugins
from streamfuse.errors import SettingsError, suggest

if TYPE_CHECKING:
    from streamfuse.plugin.registry import Entry


def plugins(
    name: Annotated[str | None, Argument(help="Show this one in full.")] = None,
    plugin: Plugins = None,
    json: Json = False,
) -> None:
    """List the methods, rules, readers, notifiers, sources and sinks, with their options and origin."""
    from streamfuse.plugin import AlertRule, Fuser, Normalizer, Notifier, Reader, Sink, Source
    from streamfuse.plugin.registry import Registry

    registry = Registry(plugin or ())
    kinds = {
        f"{base.kind}s": registry.entries(base)
        for base in (Normalizer, Fuser, AlertRule, Reader, Notifier, Source, Sink)
    }
    names = [known for entries in kinds.values() for known in entries]
    if name is not None and name not in names:
        raise SettingsError(f"There is no plugin called {name!r}. {suggest(name, names)}")
    listing = {
        kind: {known: _describe(entries[known]) for known in sorted(entries) if name in (None, known)}
        for kind, entries in kinds.items()
    }
    if json:
        display.show_json({**listing, "failures": registry.failures})
        return
    for kind, methods in listing.items():
        if methods and name:
            _show_in_full(kind, name, methods[name])
        elif methods:
            _show_kind(kind, methods)


def _describe(entry: "Entry") -> dict[str, Any]:
    from pydantic_core import to_jsonable_python

    options = {
        name: {
            "required": field.is_required(),
            "default": None
            if field.is_required()
            else to_jsonable_python(field.get_default(call_default_factory=True), fallback=str),
            "description": field.description,
        }
        for name, field in entry.method.model_fields.items()
    }
    return {
        "origin": entry.origin,
        "description": inspect.cleandoc(entry.method.__doc__ or ""),
        "options": options,
    }


def _default(option: dict[str, Any]) -> str:
    value = option["default"]
    if option["required"] or value in (None, [], {}):
        return "(required)" if option["required"] else ""
    return str(value).lower() if isinstance(value, bool) else str(value)


def _show_kind(kind: str, methods: dict[str, dict[str, Any]]) -> None:
    for origin in dict.fromkeys(method["origin"] for method in methods.values()):
        rows = [
            [
                name,
                method["description"].partition("\n")[0],
                " ".join(f"{key}={_default(own)}".rstrip("=") for key, own in method["options"].items()),
            ]
            for name, method in methods.items()
            if method["origin"] == origin
        ]
        display.show_table(["Name", "What it does", "Options"], rows, f"{kind.title()} from {origin}", text=3)


def _show_in_full(kind: str, name: str, method: dict[str, Any]) -> None:
    for line in [
        f"The {kind[:-1]} {name}, from {method['origin']}",
        "",
        *method["description"].splitlines(),
        "",
    ]:
        display.console().print(display.printable(line))
    if method["options"]:
        rows = [[key, _default(own), own["description"] or ""] for key, own in method["options"].items()]
        display.show_table(["Option", "Default", "Meaning"], rows, text=3)
