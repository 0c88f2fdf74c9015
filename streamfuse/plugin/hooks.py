"""The pluggy hooks. They only register classes; behaviour lives in the classes."""

from collections.abc import Iterable
from typing import Protocol

import pluggy

from streamfuse.plugin.fuser import Fuser
from streamfuse.plugin.normalizer import Normalizer
from streamfuse.plugin.notifier import Notifier
from streamfuse.plugin.reader import Reader
from streamfuse.plugin.rule import AlertRule
from streamfuse.plugin.sink import Sink
from streamfuse.plugin.source import Source

PROJECT = "streamfuse"

# A plugin states the version it was written for as `STREAMFUSE_API`.
API_VERSIONS = (1, 2)

hookimpl = pluggy.HookimplMarker(PROJECT)
hookspec = pluggy.HookspecMarker(PROJECT)


class Hooks(Protocol):
    @hookspec
    def streamfuse_normalizers(self) -> Iterable[type[Normalizer]]: ...

    @hookspec
    def streamfuse_fusers(self) -> Iterable[type[Fuser]]: ...

    @hookspec
    def streamfuse_rules(self) -> Iterable[type[AlertRule]]: ...

    @hookspec
    def streamfuse_readers(self) -> Iterable[type[Reader]]: ...

    @hookspec
    def streamfuse_notifiers(self) -> Iterable[type[Notifier]]: ...

    @hookspec
    def streamfuse_sources(self) -> Iterable[type[Source]]: ...

    @hookspec
    def streamfuse_sinks(self) -> Iterable[type[Sink]]: ...
