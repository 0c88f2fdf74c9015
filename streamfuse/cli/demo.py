"""`streamfuse demo`"""

from contextlib import closing
from typing import Annotated

from typer import Option

from streamfuse.cli.display import console
from streamfuse.cli.engines import open_engine
from streamfuse.cli.options import StreamOptions


def demo(
    workers: Annotated[
        int, Option(metavar="N", min=0, help="Scoring actors on a local Ray cluster. 0 means this process.")
    ] = 2,
    serve: Annotated[bool, Option("--serve", help="Show it on the live dashboard, until Ctrl-C.")] = False,
    port: Annotated[int, Option(min=0, max=65535, help="The dashboard's, on loopback. 0 takes any.")] = 8080,
) -> None:
    """Watch a matcher break, be named and return, on simulated scores. It needs no files."""
    if serve:
        from streamfuse.cli.demo_live import serve_demo

        serve_demo(port, workers)
        return

    from streamfuse.cli.demo_story import NAMES, SIMULATION, tell
    from streamfuse.runtime.partition import Partition

    where = f"on {workers} Ray actor{'s' * (workers > 1)}" if workers else "in this process"
    console().print(
        f"These scores are simulated: {', '.join(NAMES)} each search {SIMULATION.gallery} people. "
        f"They are fused {where}. The first run also compiles the kernels, which takes a moment."
    )
    configuration = StreamOptions().configuration().for_matchers(NAMES)
    with closing(open_engine(configuration.registry, workers, None)) as engine:
        tell(Partition.in_memory(configuration, engine))
    console().print("To try this on your own scores: streamfuse drill FILES...")
