"""Fuse the scores of identification matchers as they stream, and learn which matcher has broken."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamfuse.analysis.drill.api import drill
    from streamfuse.analysis.evaluation.api import evaluate
    from streamfuse.analysis.theory.api import predict
    from streamfuse.analysis.training.api import fit
    from streamfuse.batch.build import make_batch
    from streamfuse.connectors.files.faiss import faiss_shortlists
    from streamfuse.connectors.files.source import read
    from streamfuse.errors import (
        ConflictError,
        InputError,
        PluginError,
        SettingsError,
        StorageError,
        StreamfuseError,
    )
    from streamfuse.plugin.alert import Alert
    from streamfuse.runtime.fuse import fuse
    from streamfuse.runtime.scorer import Scorer
    from streamfuse.scoring.normalize import normalize
    from streamfuse.service.client import Client

__all__ = [
    "Alert",
    "Client",
    "ConflictError",
    "InputError",
    "PluginError",
    "Scorer",
    "SettingsError",
    "StorageError",
    "StreamfuseError",
    "drill",
    "evaluate",
    "faiss_shortlists",
    "fit",
    "fuse",
    "make_batch",
    "normalize",
    "predict",
    "read",
]

# Names load on first use, so that `streamfuse --help` does not wait for NumPy, Arrow and numba.
_HOMES = {
    "Alert": "plugin.alert",
    "Client": "service.client",
    "ConflictError": "errors",
    "InputError": "errors",
    "PluginError": "errors",
    "Scorer": "runtime.scorer",
    "SettingsError": "errors",
    "StorageError": "errors",
    "StreamfuseError": "errors",
    "drill": "analysis.drill.api",
    "evaluate": "analysis.evaluation.api",
    "faiss_shortlists": "connectors.files.faiss",
    "fit": "analysis.training.api",
    "fuse": "runtime.fuse",
    "make_batch": "batch.build",
    "normalize": "scoring.normalize",
    "predict": "analysis.theory.api",
    "read": "connectors.files.source",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'streamfuse' has no attribute {name!r}")
        return getattr(import_module(f"streamfuse.{_HOMES[name]}"), name)
