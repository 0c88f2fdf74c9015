"""The Python front door to Ray."""

import os
from collections.abc import Sequence
from contextlib import ExitStack, closing
from typing import Any, Self

from streamfuse.errors import StreamfuseError
from streamfuse.plugin.registry import Registry
from streamfuse.runtime.engine import Engine
from streamfuse.runtime.scorer import Scorer
from streamfuse_ray.cluster import connected
from streamfuse_ray.engine import RayEngine, check_workers


class RayScorer(Scorer):
    """A `Scorer` whose work is done by Ray actors. It takes the same arguments and gives the same answers.

    `workers` is the number of scoring actors: by default, one for each free CPU. `address` is the head of
    an existing cluster, as `HOST:PORT`. Without it, the cluster is the one that this process is already
    connected to, or else a private one on this machine.

    Use it in a `with` block, or call `close`. `score_all` keeps every actor busy; `score` uses one at a time.
    """

    def __init__(
        self, *args: Any, workers: int | None = None, address: str | None = None, **settings: Any
    ) -> None:
        super().__init__(*args, **settings)
        check_workers(workers)
        self._workers = workers
        self._address = address
        self._closed = False
        self._actors: Engine | None = None
        self._resources = ExitStack()
        self._resources.enter_context(connected(address, workers))

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        plugins: Sequence[object] | Registry = (),
        *,
        workers: int | None = None,
        address: str | None = None,
    ) -> Self:
        """Continue on Ray what either kind of scorer saved."""
        return cls._load(path, plugins, workers=workers, address=address)

    def close(self) -> None:
        """End the actors, and the cluster if it was started for them. `alerts` and `summary` still work."""
        self._closed = True
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _engine(self) -> Engine:
        if self._closed:
            raise StreamfuseError("This scorer has been closed.")
        if self._actors is None:
            engine = RayEngine(self._configuration.registry, self._workers, self._address)
            self._actors = self._resources.enter_context(closing(engine))
        return self._actors
