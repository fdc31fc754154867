import numpy as np
import pytest

from labelsure import metrics
from samples import precomputed


def test_every_metric_follows_its_definition_on_the_table(monkeypatch):
    monkeypatch.setattr(metrics, "_TABLE_ENTRIES_AT_ONCE", 100)
    model, P, Y = precomputed()
    table = model.p_value_table(P)
    level = np.median(table.max(axis=1))  # So some regions are empty, and some are not.
    regions = model.predict_regions(P, level)
    true = np.arange(16) == (Y @ [1, 2, 4, 8])[:, None]
    inside, ranked = table > level, np.sort(table)
    assert metrics.coverage(regions, Y) == inside[true].mean()
    assert metrics.n_criterion(regions) == inside.sum() / 30
    assert metrics.observed_excess(regions, Y) == pytest.approx(inside[~true].sum() / 30)
    assert 0 < metrics.empty_share(regions) == (~inside.any(axis=1)).mean() < 1
    assert metrics.s_criterion(model, P) == pytest.approx(table.sum() / 30)
    assert metrics.observed_fuzziness(model, P, Y) == pytest.approx(table[~true].sum() / 30)
    assert metrics.mean_credibility(model, P) == pytest.approx(ranked[:, -1].mean())
    assert metrics.mean_confidence(model, P) == pytest.approx(1 - ranked[:, -2].mean())
