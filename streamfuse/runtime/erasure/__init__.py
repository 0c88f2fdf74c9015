"""Takes the ids of people and probes out of each kind of thing that a stream keeps."""

from streamfuse.runtime.erasure.erasure import ERASED, Erasure

__all__ = ["ERASED", "Erasure"]
