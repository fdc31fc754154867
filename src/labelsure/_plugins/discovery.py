"""The registry of names and factories: filling it, adding to it from code, and listing it."""

import inspect
import os
import threading
from collections.abc import Callable, Mapping
from importlib import metadata
from types import SimpleNamespace
from typing import NamedTuple, TypeAlias

import attrs
import pluggy

from labelsure._plugins.exceptions import PluginError, PluginWarning
from labelsure._plugins.kinds import KINDS, PRECOMPUTED, Kind
from labelsure._plugins.protocols import Hooks
from labelsure._runtime.warning import warn

# The group of entry points, which is also pluggy's project name and our distribution's name.
_GROUP = "labelsure"


class ComponentKey(NamedTuple):
    """What a factory is registered under. Each kind has its own names."""

    kind: Kind
    name: str


Factory: TypeAlias = Callable[[], object]
Factories: TypeAlias = dict[ComponentKey, Factory]


@attrs.frozen
class Origin:
    """Where a plugin came from."""

    plugin: str
    distribution: str | None = None
    version: str | None = None

    def __str__(self) -> str:
        if self.distribution:
            return f"{self.plugin!r} ({self.distribution})"
        return repr(self.plugin)


@attrs.frozen
class Entry:
    """A registered factory, its plugin, and the classes that it has been seen to return."""

    factory: Factory
    source: Origin
    made: set[type] = attrs.field(factory=set, eq=False)


@attrs.frozen
class Failure:
    """A plugin that was left out, wholly or in part."""

    source: Origin
    reason: str


@attrs.define
class Registry:
    """The factory of every component that has a name, and the plugins that failed to load."""

    entries: dict[ComponentKey, Entry] = attrs.Factory(dict)
    failures: list[Failure] = attrs.Factory(list)

    def load_entry_points(self) -> None:
        # pluggy's own loader stops at the first broken plugin and skips repeated names silently.
        for entry_point in _entry_points():
            source = _source_of(entry_point)
            try:
                factories = _factories_of(entry_point.load())
            except (Exception, SystemExit) as error:
                self.failures.append(Failure(source, f"{type(error).__name__}: {error}"))
                continue
            for clash in self.add(factories, source):
                self.failures.append(Failure(source, clash))

    def add(self, factories: Factories, source: Origin) -> list[str]:
        """Take the names that are free, and say why the others are not."""
        clashes = []
        for key, factory in factories.items():
            if key == ComponentKey("classifier", PRECOMPUTED):
                clashes.append(f"the classifier name {key.name!r} is reserved")
            elif key in self.entries:
                owner = self.entries[key].source
                clashes.append(f"the {key.kind} name {key.name!r} is taken by plugin {owner}")
            else:
                self.entries[key] = Entry(factory, source)
        return clashes

    def names(self, kind: Kind) -> list[str]:
        return sorted(key.name for key in self.entries if key.kind == kind)

    def key_of(self, cls: type) -> ComponentKey | None:
        """The first entry whose factory is this class, or else was seen to make it."""
        for key, entry in self.entries.items():
            if entry.factory is cls:
                return key
        for key, entry in self.entries.items():
            if cls in entry.made:
                return key
        return None

    def lookup(self, kind: Kind, name: str) -> Entry:
        key = ComponentKey(kind, name)
        if key in self.entries:
            return self.entries[key]

        known = ", ".join(self.names(kind))
        message = f"Unknown {kind} {name!r}. The known ones are: {known}."
        # The name may belong to a plugin that failed.
        for failure in self.failures:
            message += f" Plugin {failure.source} failed: {failure.reason}."
        raise ValueError(message)


def _entry_points() -> list[metadata.EntryPoint]:
    """Ours come first, so that installing a package never changes what a built-in name means."""
    installed = metadata.entry_points(group=_GROUP)
    built_in = []
    third_party = []
    for entry_point in sorted(installed, key=lambda point: str(_source_of(point))):
        if _source_of(entry_point).distribution == _GROUP:
            built_in.append(entry_point)
        else:
            third_party.append(entry_point)

    disabling = os.environ.get("LABELSURE_DISABLE_PLUGINS", "")
    if disabling.lower() in ("", "0", "false"):
        return built_in + third_party
    return built_in


def _source_of(entry_point: metadata.EntryPoint) -> Origin:
    distribution = entry_point.dist
    if distribution is None:
        return Origin(entry_point.name)
    return Origin(entry_point.name, distribution.name, distribution.version)


def _factories_of(plugin: object) -> Factories:
    """Call one plugin's hooks, in a manager of its own so that its errors stay its own."""
    manager = pluggy.PluginManager(_GROUP)
    manager.add_hookspecs(Hooks)
    manager.register(plugin)
    manager.check_pending()
    if not manager.get_hookcallers(plugin):
        raise TypeError(f"{plugin!r} implements no hook; mark each one with @labelsure.hookimpl")

    factories: Factories = {}
    for kind in KINDS:
        hook = KINDS[kind].hook
        call_hook = getattr(manager.hook, hook)
        for result in call_hook():
            if not _maps_names_to_factories(result):
                raise TypeError(f"{hook} must return {{name: factory}}, got {result!r}")
            for name, factory in result.items():
                factories[ComponentKey(kind, name)] = factory
    return factories


def _maps_names_to_factories(result: object) -> bool:
    if not isinstance(result, Mapping):
        return False
    return all(isinstance(name, str) and callable(factory) for name, factory in result.items())


_lock = threading.RLock()
_registry: Registry | None = None


def registry() -> Registry:
    """The process's registry, filled on first use."""
    global _registry
    with _lock:
        if _registry is not None:
            return _registry

        # Assigned first: a plugin may look a built-in up while it is being imported.
        _registry = Registry()
        try:
            _registry.load_entry_points()
        except KeyboardInterrupt:
            _registry = None  # So that the next use starts again, and finds every plugin.
            raise
        for failure in _registry.failures:
            warn(f"Plugin {failure.source} failed: {failure.reason}.", PluginWarning)
        return _registry


@attrs.frozen
class ComponentInfo:
    """A component in a `PluginList`."""

    kind: str
    name: str
    distribution: str | None
    version: str | None
    summary: str


@attrs.frozen
class FailureInfo:
    """A failed plugin in a `PluginList`."""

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
        header = list(attrs.fields_dict(ComponentInfo))
        rows = [header]
        for component in self.components:
            rows.append([cell or "-" for cell in attrs.astuple(component)])

        columns = zip(*rows, strict=True)
        widths = [max(map(len, column)) for column in columns]
        lines = []
        for row in rows:
            padded_cells = map(str.ljust, row, widths)
            lines.append("  ".join(padded_cells).rstrip())

        for failure in self.failures:
            package = f"{failure.distribution} {failure.version}"
            lines.append(f"FAILED {failure.plugin} ({package}): {failure.reason}")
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
    components = []
    for key, entry in sorted(registry().entries.items()):
        component = ComponentInfo(
            kind=key.kind,
            name=key.name,
            distribution=entry.source.distribution,
            version=entry.source.version,
            summary=_summary(entry.factory),
        )
        components.append(component)

    failures = []
    for failure in registry().failures:
        info = FailureInfo(
            plugin=failure.source.plugin,
            distribution=failure.source.distribution,
            version=failure.source.version,
            reason=failure.reason,
        )
        failures.append(info)
    return PluginList(tuple(components), tuple(failures))


def _summary(factory: Factory) -> str:
    """The first line of its docstring."""
    documented = getattr(factory, "func", factory)  # A partial has no summary of its own.
    docstring = inspect.cleandoc(documented.__doc__ or "")
    return docstring.partition("\n")[0]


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
    if inspect.isfunction(plugin):
        # pluggy looks for hooks among an object's attributes.
        plugin = SimpleNamespace(**{plugin.__name__: plugin})
    try:
        factories = _factories_of(plugin)
    except Exception as error:
        raise PluginError(f"Plugin {source} failed: {error}.") from error

    # Added to a copy first, so that a clash leaves the registry as it was.
    trial = Registry(_entries_without(source))
    clashes = trial.add(factories, source)
    if clashes:
        raise PluginError(f"Plugin {source} failed: {clashes[0]}.")
    registry().entries = trial.entries
    return source.plugin


def unregister(plugin: object) -> None:
    """Take back a plugin that `register` added, given the plugin or its name."""
    if isinstance(plugin, str):
        source = Origin(plugin)
    else:
        source = Origin(_name_of(plugin))

    remaining = _entries_without(source)
    if len(remaining) == len(registry().entries):
        raise ValueError(f"No plugin named {source} was added with register.")
    registry().entries = remaining


def _name_of(plugin: object) -> str:
    return str(getattr(plugin, "__name__", type(plugin).__name__))


def _entries_without(source: Origin) -> dict[ComponentKey, Entry]:
    return {key: entry for key, entry in registry().entries.items() if entry.source != source}
