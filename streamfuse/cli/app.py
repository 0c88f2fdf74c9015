"""The `streamfuse` program: gathers the commands, and turns our errors into one message and status 2."""

import logging
import sys
from importlib import import_module
from typing import Annotated

import typer

from streamfuse.cli.display import printable
from streamfuse.cli.groups import expand_groups
from streamfuse.errors import StreamfuseError

COMMANDS = (
    "demo",
    "run",
    "explain",
    "erase",
    "serve",
    "send",
    "configure",
    "drill",
    "fit",
    "export",
    "evaluate",
    "predict",
    "plugins",
)

app = typer.Typer(
    help="Fuse the scores of identification matchers as they stream, and learn which matcher has broken.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for name in COMMANDS:
    app.command()(expand_groups(getattr(import_module(f"streamfuse.cli.{name}"), name)))


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("streamfuse"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    logging.basicConfig(format="streamfuse: %(message)s")
    try:
        app(prog_name="streamfuse")
    except (StreamfuseError, OSError) as error:
        print("Error:", "\n".join(map(printable, str(error).split("\n"))), file=sys.stderr)
        sys.exit(2)
