"""Getting axes to draw on."""

from typing import TYPE_CHECKING

from labelsure._runtime.extras import import_extra

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LONGEST_NAME = 28


def axes(ax: "Axes | None", width: float, height: float) -> "Axes":
    if ax is None:
        pyplot = import_extra("matplotlib.pyplot", "plots")
        ax = pyplot.subplots(figsize=(width, height), layout="constrained")[1]
    return ax


def literal(name: object) -> str:
    """A user's name as plain text of a legible length: dollar signs would start a formula."""
    text = str(name)
    if len(text) > _LONGEST_NAME:
        text = f"{text[: _LONGEST_NAME // 2]}…{text[1 - _LONGEST_NAME // 2 :]}"
    return text.replace("$", r"\$")


def require_method(model: object, method: str, plot: str, makers: str) -> None:
    if not hasattr(model, method):
        raise TypeError(
            f"{plot} needs a model with {method}, such as {makers}, and got "
            f"{type(model).__name__}. For any model, audit(...).to_html() draws its costs."
        )
