"""The registry: which names stand for which factories, and which plugins failed."""

import os
import threading
from collections.abc import Callable, Mapping
from importlib import metadata

import attrs
import pluggy

from labelsure._contracts.exceptions import PluginWarning
from labelsure._contracts.hooks import Hooks
from labelsure._registry.kinds import KINDS, PRECOMPUTED, Kind
from labelsure._runtime.warning import warn

_GROUP = "labelsure"


@attrs.frozen
class Origin:
    """Where a plugin came from."""

    plugin: str
    distribution: str | None = None
    version: str | None = None

    def __str__(self) -> str:
        return repr(self.plugin) + (f" ({self.distribution})" if self.distribution else "")


@attrs.frozen
class Entry:
    factory: Callable[[], object]
    source: Origin
    made: set[type] = attrs.field(factory=set, eq=False)  # What the factory was seen to return.


@attrs.define
class Registry:
    entries: dict[tuple[Kind, str], Entry] = attrs.Factory(dict)
    failures: list[tuple[Origin, str]] = attrs.Factory(list)

    def load_entry_points(self) -> None:
        # pluggy's own loader stops at the first broken plugin and skips repeated names silently.
        found = [(_source_of(point), point) for point in metadata.entry_points(group=_GROUP)]
        if os.environ.get("LABELSURE_DISABLE_PLUGINS", "").lower() not in ("", "0", "false"):
            found = [item for item in found if item[0].distribution == _GROUP]
        # Ours come first, so that installing a package never changes what a built-in name means.
        found.sort(key=lambda item: (item[0].distribution != _GROUP, str(item[0])))
        for source, point in found:
            try:
                offered = offered_by(point.load())
            except (Exception, SystemExit) as error:
                self.failures.append((source, f"{type(error).__name__}: {error}"))
                continue
            for key, factory in offered.items():
                if clash := self.clash(key):
                    self.failures.append((source, clash))
                else:
                    self.entries[key] = Entry(factory, source)

    def clash(self, key: tuple[Kind, str]) -> str | None:
        kind, name = key
        if key == ("classifier", PRECOMPUTED):
            return f"the classifier name {name!r} is reserved"
        if key in self.entries:
            return f"the {kind} name {name!r} is taken by plugin {self.entries[key].source}"
        return None

    def names(self, kind: Kind) -> list[str]:
        return sorted(name for entry_kind, name in self.entries if entry_kind == kind)

    def lookup(self, kind: Kind, name: str) -> Entry:
        if (kind, name) not in self.entries:
            failed = "".join(f" Plugin {source} failed: {why}." for source, why in self.failures)
            known = ", ".join(self.names(kind))
            raise ValueError(f"Unknown {kind} {name!r}. The known ones are: {known}.{failed}")
        return self.entries[kind, name]


def _source_of(point: metadata.EntryPoint) -> Origin:
    if point.dist is None:
        return Origin(point.name)
    return Origin(point.name, point.dist.name, point.dist.version)


def offered_by(plugin: object) -> dict[tuple[Kind, str], Callable[[], object]]:
    """Call one plugin's hooks, in a manager of its own so that its errors stay its own."""
    manager = pluggy.PluginManager(_GROUP)
    manager.add_hookspecs(Hooks)
    manager.register(plugin)
    manager.check_pending()
    offered: dict[tuple[Kind, str], Callable[[], object]] = {}
    for kind in KINDS:
        hook = KINDS[kind].hook
        for factories in getattr(manager.hook, hook)():
            if not isinstance(factories, Mapping) or not all(
                isinstance(name, str) and callable(factory) for name, factory in factories.items()
            ):
                raise TypeError(f"{hook} must return {{name: factory}}, got {factories!r}")
            offered |= {(kind, name): factory for name, factory in factories.items()}
    if not manager.get_hookcallers(plugin):
        raise TypeError(f"{plugin!r} implements no hook; mark each one with @labelsure.hookimpl")
    return offered


_lock = threading.RLock()
_registry: Registry | None = None


def registry() -> Registry:
    """The process's registry, filled on first use."""
    global _registry
    with _lock:
        if _registry is None:
            # Assigned first: a plugin may look a built-in up while it is being imported.
            _registry = Registry()
            try:
                _registry.load_entry_points()
            except KeyboardInterrupt:
                _registry = None
                raise
            for source, reason in _registry.failures:
                warn(f"Plugin {source} failed: {reason}.", PluginWarning)
        return _registry
