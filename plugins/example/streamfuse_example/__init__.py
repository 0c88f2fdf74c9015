"""The entry point in pyproject.toml names this module, and streamfuse calls its hooks."""

from streamfuse.plugin import AlertRule, Fuser, Normalizer, Sink, Source, hookimpl
from streamfuse_example.folder import FolderSink, FolderSource
from streamfuse_example.forgiving import Forgiving
from streamfuse_example.lead import Lead
from streamfuse_example.silent_matcher import SilentMatcher

STREAMFUSE_API = 2


@hookimpl
def streamfuse_normalizers() -> list[type[Normalizer]]:
    return [Lead]


@hookimpl
def streamfuse_fusers() -> list[type[Fuser]]:
    return [Forgiving]


@hookimpl
def streamfuse_rules() -> list[type[AlertRule]]:
    return [SilentMatcher]


@hookimpl
def streamfuse_sources() -> list[type[Source]]:
    return [FolderSource]


@hookimpl
def streamfuse_sinks() -> list[type[Sink]]:
    return [FolderSink]
