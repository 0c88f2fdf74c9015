"""`streamfuse export`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from streamfuse.cli.display import console, printable
from streamfuse.cli.fit import check_model_path
from streamfuse.cli.options import Plugins
from streamfuse.cli.stored import Database, Stored, readers
from streamfuse.errors import SettingsError


def export(
    directory: Stored,
    out: Annotated[Path, Option(metavar="MODEL.json", help="Where to write the model.")],
    store: Database = None,
    partition: Annotated[
        int | None, Option(metavar="N", help="Whose model. Default: the partition with most probes.")
    ] = None,
    plugin: Plugins = None,
) -> None:
    """Write a stream's methods, with all that they have learned, as a model that learns no more."""
    from streamfuse.plugin.registry import Registry
    from streamfuse.scoring.model import frozen_model

    check_model_path(out)
    with readers(directory, store) as stores:
        wanted = [own for own in stores if partition in (None, own.location.partition)]
        if not wanted:
            raise SettingsError(f"The stream in {stores[0].location.root} has no partition {partition}.")
        chosen = max(wanted, key=lambda own: own.probes)
        plan, probes = chosen.plan_in_force(Registry(plugin or ()))
    frozen_model(plan, probes).save(out)
    whose = "" if chosen.location.partition is None else f" of partition {chosen.location.partition}"
    done = f"Wrote {out}: plan {plan.version}{whose}, after {probes:,} probes."
    console().print(printable(f"{done} Give it to run or serve with --model."))
