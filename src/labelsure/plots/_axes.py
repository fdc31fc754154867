"""Getting axes to draw on."""

from typing import Any

from labelsure._runtime.extras import import_extra

_LONGEST_NAME = 28


def axes(ax: Any, width: float, height: float) -> Any:
    if ax is not None:
        return ax
    pyplot = import_extra("matplotlib.pyplot", "plots")
    return pyplot.subplots(figsize=(width, height), layout="constrained")[1]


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
