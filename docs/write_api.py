"""Write api.md from the docstrings: run `python docs/write_api.py` after changing one.

mkdocstrings cannot replace this. It reads the source without running it, and so finds neither the
names that `labelsure` imports on first use, nor the constructors that attrs writes.
"""

import inspect
import re
from pathlib import Path

import labelsure
import labelsure_plugins

PAGE = Path(__file__).with_name("api.md")
# scikit-learn documents these.
SKLEARN_SETTER = re.compile(r"set_params|set_\w+_request")


def prose(thing):
    """A numpydoc docstring as Markdown."""
    summary, *parts = re.split(r"\n\n(\w+)\n-+\n", inspect.cleandoc(thing.__doc__ or ""))
    sections = [summary]
    for title, text in zip(parts[::2], parts[1::2], strict=True):
        if title == "Examples":
            text = f"```pycon\n{text}\n```"
        elif title != "References":
            text = "\n".join(map(item, re.split(r"\n(?=\S)", text)))
        sections.append(f"**{title}**\n\n{text}")
    return "\n\n".join(sections)


def item(entry):
    heading, *lines = map(str.strip, entry.splitlines())
    name, _, kind = heading.partition(" : ")
    return (
        f"- `{name}`" + (f" ({kind})" if kind else "") + (f": {' '.join(lines)}" if lines else "")
    )


def call(name, function):
    """The signature without annotations, whose spelling differs between library versions."""
    parameters = inspect.signature(function).parameters.values()
    bare = [
        p.replace(annotation=p.empty) for p in parameters if p.name != "self" and p.name[0] != "_"
    ]
    return f"{name}{inspect.Signature(bare)}"


def members(cls, shown):
    """Its documented methods and properties. Inherited ones are described only once."""
    for name in sorted(dir(cls)):
        owner = next((base for base in cls.__mro__ if name in vars(base)), object)
        member = vars(owner).get(name)
        if name.startswith("_") or not owner.__module__.startswith("labelsure."):
            continue
        if SKLEARN_SETTER.fullmatch(name):
            continue
        is_method = inspect.isfunction(member)
        if not (is_method or isinstance(member, property)) or not member.__doc__:
            continue
        text = shown.get(member) or prose(member)
        shown.setdefault(member, f"As in `{cls.__name__}`.")
        yield f"#### `{call(name, member) if is_method else name}`\n\n{text}"


def sections(module, shown):
    yield f"## {module.__name__}\n\n{prose(module)}"
    things = {name: getattr(module, name) for name in module.__all__}
    for name, thing in things.items():
        if inspect.isfunction(thing):
            yield f"### {name}\n\n`{call(name, thing)}`\n\n{prose(thing)}"
        elif inspect.isclass(thing):
            is_built = not issubclass(thing, Exception) and not getattr(
                thing, "_is_protocol", False
            )
            is_built = is_built and "Made by" not in thing.__doc__
            heading = f"`{call(name, thing)}`\n\n" if is_built else ""
            yield f"### {name}\n\n{heading}{prose(thing)}"
            yield from members(thing, shown)
        elif thing is labelsure.hookimpl:
            yield f"### {name}\n\nMarks a function as the [hook](plugins.md) of its name."
    for thing in filter(inspect.ismodule, things.values()):
        yield from sections(thing, shown)


def page():
    parts = ["# API reference", "Every public name. This page is written from the docstrings."]
    return "\n\n".join([*parts, *sections(labelsure, {}), *sections(labelsure_plugins, {})]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
