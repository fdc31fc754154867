"""Lists what labelsure offers, one line per name: python surface.py > COMMIT.txt, at a release."""

import inspect

import attrs

import labelsure
import labelsure_plugins
from labelsure._cli.arguments import parser
from labelsure._contracts.hooks import Hooks


def _signature(function):
    parameters = inspect.signature(function).parameters.values()
    public = [p for p in parameters if p.name != "self" and not p.name.startswith("_")]
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in public]))


def _members(path, cls):
    names = {field.name for field in attrs.fields(cls)} if attrs.has(cls) else set()
    for base in cls.__mro__:
        if base.__module__.startswith("labelsure"):
            names |= vars(base).keys()
    for name in sorted(names):
        member = inspect.getattr_static(cls, name, None)
        if not name.startswith("_") and not name.endswith(("_", "_request")):
            yield f"{path}.{name}", _signature(member) if inspect.isfunction(member) else ""


def _names(module):
    for name in module.__all__:
        thing, path = getattr(module, name), f"{module.__name__}.{name}"
        if inspect.ismodule(thing):
            yield from _names(thing)
        elif inspect.isclass(thing) and thing.__module__.startswith("labelsure"):
            is_built = attrs.has(thing) and "Made by" not in thing.__doc__
            yield path, _signature(thing) if is_built else ""
            if module is labelsure_plugins:
                continue  # A plugin's methods are those of its protocol.
            yield from _members(path, thing)
        else:
            yield path, _signature(thing) if inspect.isfunction(thing) else ""


def _flags():
    [commands] = parser()._subparsers._group_actions
    for command, options in commands.choices.items():
        for action in options._actions:
            for flag in action.option_strings or [action.metavar]:
                if action.dest != "help":
                    yield f"labelsure {command} {flag}", "" if action.nargs == 0 else " VALUE"


def surface():
    hooks = [(f"hook {name}", "") for name in vars(Hooks) if name.startswith("labelsure_")]
    plugins = labelsure.list_plugins().components
    built_in = [(f"{p.kind} {p.name}", "") for p in plugins if p.distribution == "labelsure"]
    return dict([*_names(labelsure), *_names(labelsure_plugins), *hooks, *built_in, *_flags()])


if __name__ == "__main__":
    print("\n".join(f"{name}\t{form}".rstrip() for name, form in surface().items()))
