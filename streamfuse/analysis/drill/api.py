"""`streamfuse.drill`"""

from collections.abc import Callable, Iterable
from typing import Any

from streamfuse.analysis.drill import DecayDrill, Drill
from streamfuse.analysis.drill.base import Trial
from streamfuse.analysis.drill.sample import FEWEST_DISTINCT, FEWEST_PROBES
from streamfuse.analysis.report.drill import DecayReport, DrillReport, FaultReport
from streamfuse.connectors.memory import Gallery, Runs
from streamfuse.connectors.memory.source import open_runs
from streamfuse.errors import SettingsError
from streamfuse.runtime.arguments import read_arguments

LIMIT, SLIDE, LONGEST_SLIDE = 1000, 20_000, 200_000


def drill(
    runs: Runs,
    truth: Any = None,
    *,
    probe_ids: Iterable[Any] | None = None,
    gallery: Gallery = None,
    limit: int | None = None,
    segment: str | int | None = None,
    decay: bool = False,
    slide: int | None = None,
    progress: Callable[[Iterable[Trial], int], Iterable[Trial]] = lambda trials, _: trials,
    **settings: Any,
) -> DrillReport:
    """Breaks each matcher in each way, on the first `limit` probes, to see how soon it is named.

    With the setting `by`, `segment` breaks only that segment's probes, and every count is of those. With
    `decay`, each matcher instead gets slowly worse, until after `slide` probes it finds no mate. `progress`
    is given the trials and their number, and passes the trials on.
    """
    if limit is not None and limit < FEWEST_DISTINCT:
        raise SettingsError(f"A drill needs at least {FEWEST_DISTINCT} probes, but the limit is {limit}.")
    if slide is not None and not decay:
        raise SettingsError("--slide is the length of a decay, and only has a meaning with --decay.")
    if slide is not None and not FEWEST_PROBES <= slide <= LONGEST_SLIDE:
        raise SettingsError(f"--slide takes {FEWEST_PROBES} to {LONGEST_SLIDE:,} probes, not {slide:,}.")
    configuration = read_arguments(**settings).configuration()
    source = open_runs(runs, truth, probe_ids, gallery)
    configuration = configuration.for_input(source.matchers, source.schema)
    # All the other segments' probes are replayed with those of one.
    limit = limit or (LIMIT if segment is None else FEWEST_PROBES)
    given = source.batches(), configuration, limit, source.mates, None if segment is None else str(segment)
    if decay:
        slow = DecayDrill(*given, slide or SLIDE)
        return DecayReport(slow, list(progress(slow.trials(), len(slow))))
    sudden = Drill(*given)
    return FaultReport(sudden, list(progress(sudden.trials(), len(sudden))))
