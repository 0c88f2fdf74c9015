"""How settings name a method: `"wscore:tail=7"`, a table with a `name`, or an instance."""

import re
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from streamfuse.errors import SettingsError, suggest
from streamfuse.plugin.method import Method

Spec = str | Mapping[str, Any] | Method


def parse_spec(spec: str | Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """The name and the options. Values stay text here: the method's annotations convert them."""
    if not isinstance(spec, str):
        options = dict(spec)
        if not isinstance(options.get("name"), str):
            raise SettingsError(f"A method's table needs a name: {options}.")
        return options.pop("name"), options
    name, _, rest = spec.partition(":")
    options = {}
    # A comma ends an option only before the next key, so that a value can be a list or a URL.
    for option in re.split(r",(?=\s*\w[\w.]*\s*=)", rest) if rest.strip() else ():
        key, equals, value = (part.strip() for part in option.partition("="))
        if not equals or key in options:
            # Without the options, which may hold a password.
            raise SettingsError(
                f"Cannot read the options of {name!r}. Write NAME:key=value,key=value with each key once."
            )
        options[key] = value
    return name.strip(), options


def explain_invalid(error: ValidationError, known: Mapping[str, Any]) -> str:
    """The first of pydantic's complaints, as a sentence."""
    problem = error.errors()[0]
    place = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        return f"there is no option {place!r}. {suggest(str(problem['loc'][-1]), known)}"
    if problem["type"] == "missing":
        return f"the option {place!r} is required."
    message = problem["msg"].removeprefix("Value error, ")
    return f"{place} = {problem['input']!r}: {message}." if place else f"{message}."
