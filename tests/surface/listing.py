"""What a released manual showed, a line each. At a release, python -m tests.surface.listing adds to it."""

import importlib
import inspect
import re
import tempfile
from pathlib import Path

import pyarrow as pa
import typer
from pydantic import BaseModel

from streamfuse.cli.app import app
from streamfuse.scoring.results import MATCHER_RESULT, result_schema
from streamfuse.scoring.settings import MatcherSettings, Settings
from tests.support.cli import cli
from tests.support.serving import serving_here

PUBLIC = ["streamfuse", "streamfuse.plugin", "streamfuse.testing", "streamfuse_ray"]
PROMISED = Path(__file__).with_name("promised.txt")


def python_names():
    for module in map(importlib.import_module, PUBLIC):
        for name in module.__all__:
            path, value = f"{module.__name__}.{name}", getattr(module, name)
            yield path
            if inspect.isclass(value):
                yield from _members(path, value)
            else:
                yield from _parameters(path, value)


def _members(path, kind):
    own = [base for base in kind.__mro__ if base.__module__.startswith("streamfuse")]
    for name in sorted({name for base in own for name in [*vars(base), *inspect.get_annotations(base)]}):
        if name == "__init__" and path.count(".") == 1:  # users never build what a plugin is handed
            yield from _parameters(path, kind.__init__)
        elif not name.startswith("_") and name not in dir(BaseModel):
            yield f"{path}.{name}"
            yield from _parameters(f"{path}.{name}", getattr(kind, name, None))


def _parameters(path, function):
    if not (inspect.isfunction(function) or inspect.ismethod(function)):
        return
    parameters = inspect.signature(function).parameters.values()
    for place, parameter in enumerate(own for own in parameters if own.name != "self"):
        position = f" at {place}" if parameter.kind is parameter.POSITIONAL_OR_KEYWORD else ""
        yield f"{path}({parameter.replace(annotation=parameter.empty)}){position}"


def flags():
    for name, command in typer.main.get_command(app).commands.items():
        yield f"command {name}"
        options = [option for parameter in command.params for option in parameter.opts]
        yield from (f"command {name} {option}" for option in options if option.startswith("-"))


def settings():
    yield from (f"setting {name}" for name in Settings.model_fields)
    yield from (f"setting matchers.NAME.{name}" for name in MatcherSettings.model_fields)
    listing = cli("plugins", "--json").json()
    del listing["failures"]
    for kind, methods in listing.items():
        for name, method in methods.items():
            if method["origin"].startswith(("streamfuse.", "streamfuse_builtin")):
                yield f"{kind} {name}"
                yield from (f"{kind} {name}:{key}={own['default']}" for key, own in method["options"].items())


def columns():
    yield from (f"column {field.name}: {field.type}" for field in result_schema(()))
    yield from (f"column matchers.NAME.{field.name}: {field.type}" for field in pa.schema(MATCHER_RESULT))


def routes():
    with tempfile.TemporaryDirectory() as out, serving_here(Path(out), ["face"]) as server:
        for path, operations in server.http.get("/openapi.json").json()["paths"].items():
            yield from (f"route {method.upper()} {path}" for method in operations)


def surface():
    return [*python_names(), *flags(), *settings(), *columns(), *routes()]


def shown(lines, root=Path(__file__).parents[2]):
    """Those whose own name stands in the manual's code."""
    manual = "\n".join(page.read_text() for page in [root / "README.md", *root.glob("docs/*.md")])
    words = set(re.findall(r"[\w-]+", " ".join(re.findall(r"```.*?```|`[^`]+`", manual, re.DOTALL))))
    names = (re.findall(r"[\w-]+", re.split(r"=|: |\) at ", line)[0])[-1] for line in lines)
    return [line for line, name in zip(lines, names, strict=True) if name in words]


if __name__ == "__main__":
    promised = dict.fromkeys([*PROMISED.read_text().splitlines(), *shown(surface())])
    PROMISED.write_text("".join(f"{line}\n" for line in promised))
