"""`labelsure explore`: the review to expect for a grid of targets."""

from argparse import Namespace

import pandas as pd

import labelsure
from labelsure._cli.models import certify_parameters
from labelsure._cli.table_files import table_format, write_table
from labelsure._cli.training_rows import read_hierarchy, training_data
from labelsure._cli.writing import blank_figure
from labelsure._runtime.progress import showing
from labelsure.plots import plot_exploration


def run(arguments: Namespace) -> None:
    # An output that cannot be written is refused before the long work.
    figure = blank_figure(arguments.plot)
    if arguments.output:
        table_format(arguments.output)

    read_hierarchy(arguments)
    parameters = certify_parameters(arguments)
    with showing(f"reading {arguments.data}"):
        data, keys, _ = training_data(arguments)
    table = labelsure.explore(data.X, data.Y, label_names=data.label_names, **keys, **parameters)

    if arguments.output:
        write_table(table, arguments.output)
    if figure:
        plot_exploration(table, ax=figure.subplots())
        figure.savefig(arguments.plot)
    print(table.to_json(orient="records") if arguments.json else _as_text(table))


def _as_text(table: pd.DataFrame) -> str:
    grid = table.pivot(index="precision", columns="recall", values="review")
    lines = [
        f"The share of {table.attrs['unit']} that a person would review:",
        grid.map(_as_cell).to_string(),
    ]
    if (table["review"] == 1).any():
        lines.append("A dash marks targets that certify would likely refuse.")
    lines.append(
        "These are estimates from the training rows. Looking weakens no guarantee, if certify gets "
        "the same files and options."
    )
    return "\n".join(lines)


def _as_cell(review: float) -> str:
    return "-" if review == 1 else f"{review:.1%}"
