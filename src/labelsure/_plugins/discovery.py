"""The registry of names and factories: filling it, adding to it from code, and listing it."""

import inspect
import os
import threading
from collections.abc import Callable, Mapping
from importlib import metadata
from types import SimpleNamespace

import attrs
import pluggy

from labelsure._plugins.exceptions import PluginError, PluginWarning
from labelsure._plugins.kinds import KINDS, PRECOMPUTED, Kind
from labelsure._plugins.protocols import Hooks
from labelsure._runtime.warning import warn

Offers = dict[tuple[Kind, str], Callable[[], object]]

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
                offered = _offered_by(point.load())
            except (Exception, SystemExit) as error:
                self.failures.append((source, f"{type(error).__name__}: {error}"))
                continue
            self.failures += [(source, clash) for clash in self.add(offered, source)]

    def add(self, offered: Offers, source: Origin) -> list[str]:
        """Take the names that are free, and say why the others are not."""
        clashes = []
        for (kind, name), factory in offered.items():
            if (kind, name) == ("classifier", PRECOMPUTED):
                clashes.append(f"the classifier name {name!r} is reserved")
            elif taken := self.entries.get((kind, name)):
                clashes.append(f"the {kind} name {name!r} is taken by plugin {taken.source}")
            else:
                self.entries[kind, name] = Entry(factory, source)
        return clashes

    def names(self, kind: Kind) -> list[str]:
        return sorted(name for entry_kind, name in self.entries if entry_kind == kind)

    def key_of(self, cls: type) -> tuple[Kind, str] | None:
        """The first entry whose factory is this class, or else was seen to make it."""
        keys = [key for key, entry in self.entries.items() if entry.factory is cls]
        keys += [key for key, entry in self.entries.items() if cls in entry.made]
        return keys[0] if keys else None

    def lookup(self, kind: Kind, name: str) -> Entry:
        if (kind, name) not in self.entries:
            failed = "".join(f" Plugin {source} failed: {why}." for source, why in self.failures)
            known = ", ".join(self.names(kind))
            raise ValueError(f"Unknown {kind} {name!r}. The known ones are: {known}.{failed}")
        return self.entries[kind, name]


def _source_of(point: metadata.EntryPoint) -> Origin:
    dist = point.dist
    return Origin(point.name, dist.name, dist.version) if dist else Origin(point.name)


def _offered_by(plugin: object) -> Offers:
    """Call one plugin's hooks, in a manager of its own so that its errors stay its own."""
    manager = pluggy.PluginManager(_GROUP)
    manager.add_hookspecs(Hooks)
    manager.register(plugin)
    manager.check_pending()
    offered: Offers = {}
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


@attrs.frozen
class ComponentInfo:
    kind: str
    name: str
    distribution: str | None
    version: str | None
    summary: str


@attrs.frozen
class FailureInfo:
    plugin: str
    distribution: str | None
    version: str | None
    reason: str


@attrs.frozen(repr=False)
class PluginList:
    """What `list_plugins` found. It prints as a table.

    Attributes
    ----------
    components : tuple
        Records with `kind`, `name`, `distribution`, `version` and `summary`.
    failures : tuple
        Records with `plugin`, `distribution`, `version` and `reason`.
    """

    components: tuple[ComponentInfo, ...]
    failures: tuple[FailureInfo, ...]

    def __repr__(self) -> str:
        rows = [tuple(attrs.fields_dict(ComponentInfo))]
        rows += [tuple(cell or "-" for cell in attrs.astuple(info)) for info in self.components]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        lines += [
            f"FAILED {info.plugin} ({info.distribution} {info.version}): {info.reason}"
            for info in self.failures
        ]
        return "\n".join(lines)


def list_plugins() -> PluginList:
    """Every component with its origin and summary, and every plugin that failed and why.

    Returns
    -------
    PluginList

    Examples
    --------
    >>> "recall" in [component.name for component in list_plugins().components]
    True
    """
    components = tuple(
        ComponentInfo(kind, name, entry.source.distribution, entry.source.version, _summary(entry))
        for (kind, name), entry in sorted(registry().entries.items())
    )
    failures = tuple(
        FailureInfo(source.plugin, source.distribution, source.version, reason)
        for source, reason in registry().failures
    )
    return PluginList(components, failures)


def _summary(entry: Entry) -> str:
    factory = getattr(entry.factory, "func", entry.factory)  # A partial has no summary of its own.
    return inspect.cleandoc(factory.__doc__ or "").partition("\n")[0]


def register(plugin: object, name: str | None = None) -> str:
    """Add a plugin's components to this process, and return the plugin's name.

    Registering under the same name again replaces it, so a notebook cell can run twice.

    Parameters
    ----------
    plugin : object
        A function marked with `hookimpl`, or a module or object that has some.
    name : str, optional
        For `unregister`; by default the name of the function, module or class.

    Examples
    --------
    >>> from labelsure import hookimpl
    >>> @hookimpl
    ... def labelsure_losses():
    ...     return {"hamming": lambda: lambda predicted, Y: (predicted != Y).mean(axis=1)}
    >>> register(labelsure_losses)
    'labelsure_losses'
    >>> unregister(labelsure_losses)
    """
    source = Origin(name or _name_of(plugin))
    holder = SimpleNamespace(**{plugin.__name__: plugin}) if inspect.isfunction(plugin) else plugin
    try:
        offered = _offered_by(holder)
    except Exception as error:
        raise PluginError(f"Plugin {source} failed: {error}.") from error
    trial = Registry(_entries_without(source))
    if clashes := trial.add(offered, source):
        raise PluginError(f"Plugin {source} failed: {clashes[0]}.")
    registry().entries = trial.entries
    return source.plugin


def unregister(plugin: object) -> None:
    """Take back a plugin that `register` added, given the plugin or its name."""
    source = Origin(plugin if isinstance(plugin, str) else _name_of(plugin))
    remaining = _entries_without(source)
    if len(remaining) == len(registry().entries):
        raise ValueError(f"No plugin named {source} was added with register.")
    registry().entries = remaining


def _name_of(plugin: object) -> str:
    return str(getattr(plugin, "__name__", type(plugin).__name__))


def _entries_without(source: Origin) -> dict[tuple[Kind, str], Entry]:
    return {key: entry for key, entry in registry().entries.items() if entry.source != source}
