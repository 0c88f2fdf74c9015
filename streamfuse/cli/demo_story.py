"""The demo's story: a matcher breaks and mends with no label in sight, and then the labels go wrong."""

from collections.abc import Callable

import pyarrow as pa

from streamfuse.analysis.drill import winners_of
from streamfuse.analysis.faults import Fault, shift_labels
from streamfuse.analysis.simulate import Simulation
from streamfuse.cli.display import console, show_alert
from streamfuse.cli.run_table import show_summary
from streamfuse.runtime.pipeline import Pipeline, Step
from streamfuse.scoring.score import score

SIMULATION = Simulation()
NAMES = tuple(matcher.name for matcher in SIMULATION.matchers)
BROKEN = "finger"
SCENE, BATCH = 500, 100

Change = Callable[[pa.RecordBatch], pa.RecordBatch]


def tell(pipeline: Pipeline) -> None:
    _scene(pipeline, "All is well. As in most live systems, no probe has a label.", _unlabelled)

    shuffle = Fault("shuffled", BROKEN)
    caption = f"The gallery ids of {BROKEN} get shuffled. Its scores look as they always did."
    results, scene = _scene(pipeline, caption, lambda batch: shuffle(_unlabelled(batch)))
    unguarded = score(shuffle(scene), pipeline.plan.without()).results
    console().print(
        f"Wrong answers: {_errors(results, scene)} of {SCENE}. "
        f"With {BROKEN} left in the fusion there would have been {_errors(unguarded, scene)}."
    )
    _scene(pipeline, "The gallery is repaired.", _unlabelled)

    results, scene = _scene(pipeline, "Labels start to arrive, but each is one probe out.", shift_labels)
    _announce("The labels are corrected.")
    _show(pipeline.relabel(results, scene["truth"]))
    console().print()
    show_summary(pipeline.summary())
    console().print(f"The estimates use no labels and cover every probe, so {BROKEN}'s includes its fault.")


def _scene(pipeline: Pipeline, caption: str, change: Change) -> tuple[pa.RecordBatch, pa.RecordBatch]:
    """Returns the results, and the probes as they were before the change."""
    start = pipeline.state["probes"]
    _announce(f"Probes {start:,} to {start + SCENE - 1:,}. {caption}")
    scene = SIMULATION.batch(start, SCENE)
    changed, results = change(scene), []
    for step in pipeline.process(changed.slice(row, BATCH) for row in range(0, SCENE, BATCH)):
        _show(step)
        results.append(step.results)
    return pa.concat_batches(results), scene


def _announce(caption: str) -> None:
    console().print(f"\n{caption}", style="bold")


def _show(step: Step) -> None:
    for alert in step.alerts:
        show_alert(alert)


def _unlabelled(batch: pa.RecordBatch) -> pa.RecordBatch:
    return batch.drop_columns(["truth", "enrolled"])


def _errors(results: pa.RecordBatch, scene: pa.RecordBatch) -> int:
    return sum(
        winner != mate for winner, mate in zip(winners_of(results), scene["truth"].to_pylist(), strict=True)
    )
