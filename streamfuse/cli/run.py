"""`streamfuse run`"""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from streamfuse.cli.display import console, printable, show_alert, show_json
from streamfuse.cli.engines import Address, Workers, open_engine
from streamfuse.cli.inputs import InputOptions
from streamfuse.cli.options import Json, StreamOptions
from streamfuse.cli.run_table import show_summary
from streamfuse.errors import StorageError

if TYPE_CHECKING:
    from streamfuse.runtime.checkpoint import Checkpoint

ALERT_STATUS = 3
# A commit waits for the disk, so quick batches share one. A crash costs at most this much work.
COMMIT_SECONDS = 0.25


def run(
    inputs: InputOptions,
    out: Annotated[Path, Option(metavar="DIR", help="Where results, alerts and the summary go.")],
    scoring: StreamOptions,
    workers: Workers = 0,
    address: Address = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace an earlier run in DIR, once this one has succeeded.")
    ] = False,
    resume: Annotated[bool, Option("--resume", help="Continue the interrupted run in DIR.")] = False,
    fail_on_alert: Annotated[
        bool, Option("--fail-on-alert", help="Exit with status 3 if any alert fired.")
    ] = False,
    trec: Annotated[
        Path | None, Option(metavar="FILE", help="Also write the fused lists as a TREC run.")
    ] = None,
    json: Json = False,
) -> None:
    """Fuse score files, and watch their matchers."""
    from streamfuse.connectors.files.trec import write_trec
    from streamfuse.runtime.partition import Partition
    from streamfuse.runtime.store import Store
    from streamfuse.runtime.store.output import run_output

    if trec:
        _check_trec(trec, inputs, out, overwrite)
    registry, configuration = scoring.registry, scoring.configuration()
    source = inputs.open(registry, configuration.settings, searches=True)
    configuration = configuration.for_input(source.matchers, source.schema)
    open_store = partial(
        Store, configuration=configuration, matchers=source.matchers, source=source.fingerprint
    )
    with (
        run_output(out, open_store, overwrite=overwrite, resume=resume) as store,
        closing(open_engine(registry, workers, address)) as engine,
    ):
        partition = Partition(store, engine, COMMIT_SECONDS)
        with _progress(store.snapshot.probes, source.probes, alerts_to_stderr=json) as show:
            partition.listeners.append(show)
            for _ in partition.process(source.chunks(store.snapshot.probes, remote=engine.capacity > 1)):
                if store.flush_due:
                    store.flush()
        fired = sum(stored.alert.state == "firing" for stored in store.alerts())
        undecided = store.plan.decides and partition.summary()["recent"]["match_rate"] is None
        if trec:
            store.flush()
            write_trec(store.written(["probe_id", "candidates", "scores"]), trec)

    if json:
        show_json(partition.summary())
    else:
        show_summary(partition.summary())
        alerts = {0: "No alerts", 1: "1 alert"}.get(fired, f"{fired} alerts")
        console().print(printable(f"{alerts}. Results are in {out / 'results'}"), soft_wrap=True)
        if undecided:
            console().print("No probe has a `match` yet: --fpir needs some hundreds of labels first.")
    if fired and fail_on_alert:
        raise Exit(ALERT_STATUS)


def _check_trec(trec: Path, inputs: InputOptions, out: Path, overwrite: bool) -> None:
    if not trec.parent.is_dir() and trec.parent != out:
        raise StorageError(f"Cannot write {trec}: there is no folder {trec.parent}.")
    if any(path and trec.resolve() == Path(path).resolve() for path in (*inputs.inputs, inputs.truth)):
        raise StorageError(f"{trec} is an input. Choose another --trec.")
    if trec.exists() and not overwrite:
        raise StorageError(f"{trec} exists. Choose another --trec, or replace it with --overwrite.")


@contextmanager
def _progress(
    done: int, total: int | None, alerts_to_stderr: bool
) -> Iterator[Callable[["Checkpoint"], None]]:
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    bar = console(stderr=True)
    # On a terminal the alerts go through the bar's console, which keeps the bar below them.
    screen = bar if alerts_to_stderr or (bar.is_terminal and console().is_terminal) else console()
    columns = ("Scoring", BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    with Progress(
        *columns, console=bar, transient=True, redirect_stdout=False, disable=not bar.is_terminal
    ) as progress:
        task = progress.add_task("", total=total, completed=done)

        def show(checkpoint: "Checkpoint") -> None:
            progress.update(task, completed=checkpoint.snapshot.probes)
            for alert in checkpoint.alerts:
                show_alert(alert, screen)

        yield show
