"""The demo's story: a matcher breaks and mends with no label in sight, and then the labels go wrong."""

from collections.abc import Callable

import pyarrow as pa

from streamfuse.analysis.drill import winners_of
from streamfuse.analysis.faults import Fault, shift_labels
from streamfuse.analysis.simulate import Simulation
from streamfuse.cli.display import console, show_alert
from streamfuse.cli.run_table import show_summary
from streamfuse.runtime.checkpoint import Checkpoint
from streamfuse.runtime.partition import Partition
from streamfuse.scoring.score import score

SIMULATION = Simulation()
NAMES = tuple(matcher.name for matcher in SIMULATION.matchers)
BROKEN = "finger"
SCENE, BATCH = 500, 100

Change = Callable[[pa.RecordBatch], pa.RecordBatch]


def tell(partition: Partition) -> None:
    partition.listeners.append(_show)
    _scene(partition, "All is well. As in most live systems, no probe has a label.", _unlabelled)

    shuffle = Fault("shuffled", BROKEN)
    caption = f"The gallery ids of {BROKEN} get shuffled. Its scores look as they always did."
    results, scene = _scene(partition, caption, lambda batch: shuffle(_unlabelled(batch)))
    unguarded = score(shuffle(scene), partition.store.snapshot.plan.without()).results
    console().print(
        f"Wrong answers: {_errors(results, scene)} of {SCENE}. "
        f"With {BROKEN} left in the fusion there would have been {_errors(unguarded, scene)}."
    )
    _scene(partition, "The gallery is repaired.", _unlabelled)

    _, scene = _scene(partition, "Labels start to arrive, but each is one probe out.", shift_labels)
    _announce("The labels are corrected.")
    partition.label(dict(zip(scene["probe_id"].to_pylist(), scene["truth"].to_pylist(), strict=True)))
    console().print()
    show_summary(partition.summary())
    console().print(f"The estimates use no labels and cover every probe, so {BROKEN}'s includes its fault.")


def _scene(partition: Partition, caption: str, change: Change) -> tuple[pa.RecordBatch, pa.RecordBatch]:
    """Returns the results, and the probes as they were before the change."""
    start = partition.store.snapshot.probes
    _announce(f"Probes {start:,} to {start + SCENE - 1:,}. {caption}")
    scene = SIMULATION.batch(start, SCENE)
    changed = change(scene)
    results = partition.process(changed.slice(row, BATCH) for row in range(0, SCENE, BATCH))
    return pa.concat_batches(list(results)), scene


def _announce(caption: str) -> None:
    console().print(f"\n{caption}", style="bold")


def _show(checkpoint: Checkpoint) -> None:
    for alert in checkpoint.alerts:
        show_alert(alert)


def _unlabelled(batch: pa.RecordBatch) -> pa.RecordBatch:
    return batch.drop_columns(["truth", "enrolled"])


def _errors(results: pa.RecordBatch, scene: pa.RecordBatch) -> int:
    return sum(
        winner != mate for winner, mate in zip(winners_of(results), scene["truth"].to_pylist(), strict=True)
    )
