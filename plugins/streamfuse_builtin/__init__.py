"""The built-in normalizers and fusers. They load through an entry point, like anyone else's."""

from streamfuse.plugin import Fuser, Normalizer, hookimpl
from streamfuse_builtin.adaptive import Adaptive
from streamfuse_builtin.fusers import FUSERS
from streamfuse_builtin.normalizers import NORMALIZERS

STREAMFUSE_API = 2


@hookimpl
def streamfuse_normalizers() -> tuple[type[Normalizer], ...]:
    return NORMALIZERS


@hookimpl
def streamfuse_fusers() -> tuple[type[Fuser], ...]:
    return (Adaptive, *FUSERS)
