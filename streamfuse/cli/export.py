"""`streamfuse export`"""

from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from streamfuse.cli.display import console, printable
from streamfuse.cli.fit import check_model_path
from streamfuse.cli.options import Plugins


def export(
    directory: Annotated[Path, Argument(metavar="DIR", help="An output directory, even one being served.")],
    out: Annotated[Path, Option(metavar="MODEL.json", help="Where to write the model.")],
    plugin: Plugins = None,
) -> None:
    """Write a stream's methods, with all that they have learned, as a model that learns no more."""
    from streamfuse.plugin.registry import Registry
    from streamfuse.runtime.store import StoreReader
    from streamfuse.scoring.model import frozen_model

    check_model_path(out)
    with closing(StoreReader.read(directory)) as store:
        plan, probes = store.plan_in_force(Registry(plugin or ()))
    frozen_model(plan, probes).save(out)
    done = f"Wrote {out}: plan {plan.version}, after {probes:,} probes. Give it to run or serve with --model."
    console().print(printable(done))
