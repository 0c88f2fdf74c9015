"""Finds plugins, and turns names and options into checked methods."""

import logging
import os
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import sha256
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import TypeVar, cast

import pluggy
from pydantic import ValidationError

from streamfuse.errors import PluginError, SettingsError, suggest
from streamfuse.plugin.fuser import Fuser
from streamfuse.plugin.hooks import API_VERSIONS, PROJECT, Hooks, hookimpl
from streamfuse.plugin.method import Method, raised_at
from streamfuse.plugin.normalizer import Normalizer
from streamfuse.plugin.reserved import check_version
from streamfuse.plugin.spec import Spec, explain_invalid, parse_spec

M = TypeVar("M", bound=Method)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PluginFile:
    """A local plugin, held as source so that it can travel to another machine."""

    name: str
    source: bytes

    @classmethod
    def read(cls, path: Path) -> "PluginFile":
        try:
            return cls(path.name, path.read_bytes())
        except OSError as error:
            raise PluginError(f"Cannot read the plugin {path}: {error.strerror}.") from error

    @property
    def digest(self) -> str:
        return sha256(self.source).hexdigest()[:12]

    def load(self) -> ModuleType:
        # Pickle finds classes through sys.modules, so the name must be the same wherever this runs.
        name = f"{Path(self.name).stem.replace('.', '_')}_{self.digest}"
        if name not in sys.modules:
            module = sys.modules[name] = ModuleType(name)
            try:
                exec(compile(self.source, self.name, "exec"), module.__dict__)
            except (Exception, SystemExit) as error:
                del sys.modules[name]
                place = raised_at(error, name) or self.name
                raise PluginError(f"The plugin {place} raised {type(error).__name__}: {error}") from error
        return sys.modules[name]


@dataclass(frozen=True)
class Entry:
    method: type[Method]
    origin: str


class Registry:
    """The installed plugins, plus `plugins`: Python files, classes, or modules and objects with hooks.

    An installed plugin that cannot load is logged, kept in `failures`, and left out. One that the
    caller asked for by name is an error.
    """

    def __init__(self, plugins: Iterable[object] = ()) -> None:
        if isinstance(plugins, str | os.PathLike | ModuleType | type):
            raise SettingsError(f"plugins takes a list, such as [{plugins!r}].")
        self.failures: dict[str, str] = {}
        self.extra = tuple(
            PluginFile.read(Path(plugin)) if isinstance(plugin, str | os.PathLike) else plugin
            for plugin in plugins
        )
        self._manager = pluggy.PluginManager(PROJECT)
        self._manager.add_hookspecs(Hooks)
        self._entries: dict[str, dict[str, Entry]] = {}
        # Not pluggy's own loader: it skips a repeated entry-point name in silence.
        for point in sorted(entry_points(group=PROJECT), key=lambda point: point.value):
            package = f"{point.dist.name} {point.dist.version}" if point.dist else "unknown package"
            origin = f"{point.value} ({package})"
            try:
                self._register(point.load(), origin)
            except (Exception, SystemExit) as error:
                self._report(origin, error)
        self._installed = set(self.origins)
        for plugin in self.extra:
            if isinstance(plugin, PluginFile):
                self._register(plugin.load(), f"{plugin.name} (file {plugin.digest})")
            elif isinstance(plugin, type) and issubclass(plugin, Method):
                self._register_class(plugin)
            elif isinstance(plugin, Method):
                raise SettingsError(
                    f"plugins takes the class {type(plugin).__name__}, not an instance of it."
                )
            else:
                self._register(plugin, f"{getattr(plugin, '__name__', type(plugin).__name__)} (Python)")

    @property
    def origins(self) -> list[str]:
        """Every loaded plugin with its version. Two processes agree on methods if they agree on this."""
        return sorted(name for name, _ in self._manager.list_name_plugin())

    def entries(self, base: type[Method]) -> dict[str, Entry]:
        """The registered classes of one kind, by name. Hooks run on first need: unused kinds are free."""
        if base.kind not in self._entries:
            self._entries[base.kind] = self._collect(base)
        return self._entries[base.kind]

    def make(self, base: type[M], spec: Spec) -> M:
        if isinstance(spec, base):
            return spec
        if isinstance(spec, Method):
            raise SettingsError(f"{spec.name!r} is a {spec.kind}, not a {base.kind}.")
        name, options = parse_spec(spec)
        entries = self.entries(base)
        if name not in entries:
            self._refuse_other_kind(base, name)
            failed = "".join(
                f" The plugin {origin} did not load: {why}" for origin, why in self.failures.items()
            )
            raise SettingsError(f"There is no {base.kind} called {name!r}. {suggest(name, entries)}{failed}")
        method = entries[name].method
        try:
            return cast(M, method.model_validate(options))
        except ValidationError as error:
            raise SettingsError(
                f"In the {base.kind} {name!r}, {explain_invalid(error, method.model_fields)}"
            ) from error

    def _refuse_other_kind(self, base: type[Method], name: str) -> None:
        for wanted, other, setting in ((Normalizer, Fuser, "fusion"), (Fuser, Normalizer, "normalizer")):
            if base is wanted and name in self.entries(other):
                raise SettingsError(f"{name!r} is a {other.kind}, not a {base.kind}. Give it as --{setting}.")

    def _register_class(self, method: type[Method]) -> None:
        if (origin := f"{method.__module__}.{method.__qualname__} (Python)") in self.origins:
            origin = f"{len(self.origins)}: {origin}"  # classes from one factory share their name
        hook = {f"streamfuse_{getattr(method, 'kind', 'method')}s": hookimpl(lambda: [method])}
        self._register(SimpleNamespace(STREAMFUSE_API=max(API_VERSIONS), **hook), origin)

    def _register(self, plugin: object, origin: str) -> None:
        version = getattr(plugin, "STREAMFUSE_API", None)
        if version not in API_VERSIONS:
            raise PluginError(
                f"The plugin {origin} must set STREAMFUSE_API to one of {list(API_VERSIONS)}, "
                f"not {version!r}."
            )
        if self._manager.is_registered(plugin):
            return
        try:
            self._manager.register(plugin, origin)
            self._manager.check_pending()
        except (pluggy.PluginValidationError, ValueError) as error:
            if self._manager.is_registered(plugin):
                self._manager.unregister(plugin)
            raise PluginError(f"The plugin {origin} cannot be registered: {error}") from error
        # Rules and readers are never asked for by name, so nothing else would show that they are missing.
        if not self._manager.get_hookcallers(plugin):
            self._manager.unregister(plugin)
            raise PluginError(
                f"The plugin {origin} has no hook. Mark a function such as streamfuse_normalizers with "
                "@hookimpl."
            )

    def _collect(self, base: type[Method]) -> dict[str, Entry]:
        entries: dict[str, Entry] = {}
        # One plugin at a time, to know each class's owner and to outlive a hook that raises.
        for hook in getattr(self._manager.hook, f"streamfuse_{base.kind}s").get_hookimpls():
            try:
                methods = [_checked(method, base, hook.plugin) for method in hook.function()]
            except Exception as error:
                if hook.plugin_name not in self._installed:
                    raise PluginError(f"The plugin {hook.plugin_name} did not load: {error}") from error
                self._report(hook.plugin_name, error)
                continue
            for method in methods:
                if method.name in entries and entries[method.name].method is not method:
                    raise PluginError(
                        f"The {base.kind} {method.name!r} is registered twice: by "
                        f"{entries[method.name].origin} and by {hook.plugin_name}."
                    )
                entries.setdefault(method.name, Entry(method, hook.plugin_name))
        return entries

    def _report(self, origin: str, error: BaseException) -> None:
        self.failures[origin] = f"{type(error).__name__}: {error}"
        log.warning("The plugin %s did not load: %s", origin, self.failures[origin])


def _checked(method: object, base: type[Method], plugin: object) -> type[Method]:
    if not (isinstance(method, type) and issubclass(method, base)):
        raise TypeError(f"expected a subclass of {base.__name__}, got {method!r}")
    if not isinstance(getattr(method, "name", None), str):
        raise TypeError(f'{method.__name__} has no name: give it name = "...", without an annotation')
    if method.__abstractmethods__:
        raise TypeError(f"{method.__name__} does not define {', '.join(sorted(method.__abstractmethods__))}")
    check_version(method, getattr(plugin, "STREAMFUSE_API", None))
    return method
