"""`streamfuse.drill`"""

from collections.abc import Iterable
from typing import Any

from streamfuse.analysis.drill import Drill
from streamfuse.analysis.report.drill import DrillReport
from streamfuse.connectors.memory import Gallery, Runs
from streamfuse.connectors.memory.source import open_runs
from streamfuse.runtime.arguments import read_arguments


def drill(
    runs: Runs,
    truth: Any = None,
    *,
    probe_ids: Iterable[Any] | None = None,
    gallery: Gallery = None,
    limit: int = 1000,
    **settings: Any,
) -> DrillReport:
    """Breaks each matcher in each way, on the first `limit` probes, to see how soon it is named."""
    configuration = read_arguments(**settings).configuration()
    source = open_runs(runs, truth, probe_ids, gallery)
    exercise = Drill(
        source.batches(), configuration.for_input(source.matchers, source.schema), limit, source.mates
    )
    return DrillReport(exercise, list(exercise.trials()))
