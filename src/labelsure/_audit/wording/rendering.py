"""Filling the templates, and writing a page to a file."""

import os
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

from labelsure._runtime.atomic import replacing, require_writable

if TYPE_CHECKING:
    import jinja2

# The tones of a page's top box, which are classes in `page.css`.
GOOD = "good"
UNSURE = "unsure"
BAD = "bad"


@cache
def template(name: str) -> "jinja2.Template":
    """A page of `templates/`. Each extends `base.html`, and every text in it is escaped."""
    import jinja2  # Only a page needs it.

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("labelsure._audit", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["css"] = _escape_for_css
    return environment.get_template(name)


def write_page(render: Callable[[], str], path: str | os.PathLike[str] | None) -> str:
    """Return the page, and write it if there is a path. A bad path is refused before the work."""
    if path is None:
        return render()
    require_writable(path)
    text = render()
    with replacing(path, "w", encoding="utf-8", errors="replace") as file:
        file.write(text)
    return text


def _escape_for_css(text: str) -> str:
    return "".join(f"\\{ord(letter):06x}" for letter in text)
