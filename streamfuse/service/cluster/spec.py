"""All that a member needs to open its part of a stream, on any node."""

import socket
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import sha256
from typing import Any

from pydantic_core import to_json

from streamfuse.errors import PluginError
from streamfuse.plugin.registry import PluginFile, Registry
from streamfuse.runtime.configuration import Configuration, Layer
from streamfuse.runtime.store import Location, Store
from streamfuse.service.access import Access, Tls, is_loopback
from streamfuse.service.limits import Limits

# Of a spec. Members move on to the highest that any front door has.
Version = tuple[int, str]


@dataclass(frozen=True, kw_only=True, repr=False)
class StreamSpec:
    """The flags of `serve`. It holds secrets, so it is never stored or logged."""

    location: Location
    partitions: int
    settings: Layer
    matchers: list[str] | None
    limits: Limits
    access: Access
    plugins: tuple[PluginFile, ...]
    origins: frozenset[str]  # of the plugins that every node must have
    store_options: dict[str, Any] = field(default_factory=dict)
    sources: tuple[str, ...] = ()
    sinks: tuple[str, ...] = ()
    notifiers: tuple[str, ...] = ()
    generation: int = 0

    @classmethod
    def of(
        cls, location: Location, configuration: Configuration, access: Access, **flags: Any
    ) -> "StreamSpec":
        """With absolute paths, as members have another working directory."""
        registry = configuration.registry
        return cls(
            location=replace(location, out=location.canonical) if location.local else location,
            settings=configuration.stored(),
            access=replace(access, tls=access.tls and Tls(*(path.absolute() for path in access.tls))),
            plugins=tuple(plugin for plugin in registry.extra if isinstance(plugin, PluginFile)),
            origins=frozenset(registry.origins),
            **flags,
        )

    @cached_property
    def version(self) -> Version:
        """Of a front door's own addresses it holds only whether Flight is on loopback."""
        access = self.access
        fields = {name: getattr(self, name) for name in self.__dataclass_fields__} | {
            "access": (access.token, access.admin_token, access.tls, is_loopback(access.flight.host)),
            "plugins": [plugin.digest for plugin in self.plugins],
            "origins": sorted(self.origins),
            "generation": None,
        }
        return self.generation, sha256(to_json(fields)).hexdigest()

    @property
    def identity(self) -> str:
        """Of the stream, by which its members are found. A folder is a different one on each machine."""
        machine = socket.gethostname() if self.location.local else ""
        return sha256(f"{machine}:{self.location.schema}".encode()).hexdigest()[:16]

    def following(self, running: Version) -> "StreamSpec":
        """As it joins a stream that runs: with the same flags it changes nothing, and with others it wins."""
        return replace(self, generation=running[0] + (running[1] != self.version[1]))

    def registry(self) -> Registry:
        registry = Registry(self.plugins)
        if differing := sorted(self.origins ^ set(registry.origins)):
            raise PluginError(
                f"The node {socket.gethostname()} and the front door differ in {', '.join(differing)}. "
                "Install the same versions of streamfuse and its plugins on every node."
            )
        return registry

    def open_store(self, number: int | None, registry: Registry) -> Store:
        configuration, location = Configuration(self.settings, registry), self.location.of_partition(number)
        return Store(location, configuration, self.matchers, partitions=self.partitions, **self.store_options)
