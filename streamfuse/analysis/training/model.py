"""What `streamfuse.fit` returns."""

import os
from pathlib import Path
from typing import Any

from streamfuse.scoring.model import write_model


class Model(dict[str, Any]):
    """The contents of a model file. `fuse`, `evaluate` and `Scorer` take it, or its file, as `model=`."""

    @property
    def threshold(self) -> float | None:
        """The lowest fused score that is a match."""
        threshold: float | None = self["settings"]["threshold"]
        return threshold

    def save(self, path: str | os.PathLike[str]) -> None:
        write_model(Path(path), self)

    def __repr__(self) -> str:
        settings = self["settings"]
        facts = {
            "fusion": settings["fusion"]["name"],
            "matchers": list(settings["matchers"]),
            "threshold": self.threshold,
        }
        return f"Model({', '.join(f'{key}={value!r}' for key, value in facts.items())})"
