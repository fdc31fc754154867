"""`labelsure tradeoff`."""

from argparse import Namespace

from labelsure._cli.models import fitted
from labelsure._cli.writing import blank_figure, require_new_output
from labelsure._estimators.wording import sureness
from labelsure.plots._curves import plot_tradeoff


def run(arguments: Namespace) -> None:
    require_new_output(arguments.plot, arguments.model)
    figure, model = blank_figure(arguments.plot), fitted(arguments)[1]
    if not hasattr(model, "tradeoff"):
        raise ValueError("A review budget needs a model that was fitted with --kind selective.")
    table = model.tradeoff(arguments.review)
    if arguments.json:
        print(table.to_json(orient="records", double_precision=15))
    else:
        print(table.to_string(index=False, na_rep="-", formatters=[str, "{:.3f}".format]))
        print(
            f"{sureness(model.confidence)}, all of these hold: if that share of rows is reviewed, "
            "at most that share of the others is wrong."
        )
    if figure:
        plot_tradeoff(model, arguments.review, ax=figure.subplots())
        figure.savefig(arguments.plot)
