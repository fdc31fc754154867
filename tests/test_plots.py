import matplotlib.pyplot as plt
import numpy as np
import pytest

from labelsure import ConformalClassifier, RiskController, VerdictClassifier, plots
from samples import precomputed, problem, sparse_problem


def test_the_error_curve_is_the_share_of_p_values_at_or_below_the_level():
    model, P, Y = precomputed()
    ax = plt.subplots()[1]
    assert plots.plot_error(model, P, Y, ax=ax) is ax
    levels, errors = ax.lines[-1].get_data()
    assert errors.tolist() == [(model.p_value(P, Y) <= level).mean() for level in levels]


def test_size_curves_state_the_share_of_cut_rows():
    (model, P, _), (cut, _, _) = precomputed(), precomputed(search_budget=1)
    ax = plots.plot_region_sizes({"whole": model, "_cut": cut}, P, [0.1, 0.3])
    assert ax.lines[0].get_ydata().tolist() == [
        model.predict_regions(P, e).sizes.mean() for e in (0.1, 0.3)
    ]
    assert [text.get_text() for text in ax.get_legend().texts] == [
        "whole",
        "_cut (▲ up to 100% cut)",
    ]


def test_the_grid_shows_the_best_labelsets_and_their_p_values():
    model, P, _ = precomputed()
    ax, best = plots.plot_best_labelsets(model, P, row=2, k=5), model.predict_best(P, 5)
    assert np.array_equal(ax.images[0].get_array(), best.labelsets[2])
    assert [t.get_text() for t in ax.get_yticklabels()] == [f"{p:.3f}" for p in best.p_values[2]]


def test_at_150_labels_only_busy_ones_get_a_column_and_names_stay_text():
    P, Y = sparse_problem(200, 150)
    names = [f"$\\bad{j}$" for j in range(150)]
    regions = ConformalClassifier("precomputed", "euclidean").fit(P, Y, label_names=names)
    verdicts = VerdictClassifier("precomputed").fit(P, Y, label_names=names)
    for ax in plots.plot_best_labelsets(regions, P), plots.plot_verdicts(verdicts, P):
        ax.figure.canvas.draw()
        shown = len(ax.get_xticklabels())
        assert shown <= 40
        assert ax.get_xlabel().startswith(f"{150 - shown} more labels")


def test_the_plot_of_an_exploration_names_the_table_that_it_needs():
    with pytest.raises(TypeError, match="needs the table that explore gives"):
        plots.plot_exploration(RiskController("precomputed"))


@pytest.mark.parametrize("plot", sorted(set(plots.__all__) - {"plot_exploration"}))
def test_a_plot_names_the_kind_of_model_that_it_needs(plot):
    _, labels, proba = problem(50)
    model = RiskController("precomputed").fit(proba, labels)
    arguments = {
        "plot_error": [model, proba, labels],
        "plot_region_sizes": [{"a": model}, proba],
        "plot_drift": [model],
    }
    with pytest.raises(TypeError, match=f"{plot} needs a .* got RiskController"):
        getattr(plots, plot)(*arguments.get(plot, [model, proba]))
