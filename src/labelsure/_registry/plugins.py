"""Seeing what is installed, and registering plugins from code."""

import inspect
from types import SimpleNamespace

import attrs

from labelsure._contracts.exceptions import PluginError
from labelsure._registry.discovery import Entry, Origin, offered_by, registry
from labelsure._registry.kinds import Kind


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
        offered = offered_by(holder)
    except Exception as error:
        raise PluginError(f"Plugin {source} failed: {error}.") from error
    trial = attrs.evolve(registry(), entries=_entries_without(source))
    for key, factory in offered.items():
        if clash := trial.clash(key):
            raise PluginError(f"Plugin {source} failed: {clash}.")
        trial.entries[key] = Entry(factory, source)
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
