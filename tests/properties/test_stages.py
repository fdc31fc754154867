"""The compiled walk against the plain formula, on random mixes of every kind of term."""

import attrs
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from labelsure import ConformalClassifier, LabelCodec
from labelsure.stages import Constraints, Logits, Penalty, Squares, Stages, Table
from samples import as_set, every_labelset, levels, problem


@attrs.frozen
class RandomMeasure:
    seed: int
    chain: object
    n_tables: int
    power: float
    exact: bool
    n_exceptions: int
    penalty_weight: float | None

    def fit(self, evidence, Y):
        pass

    def stages(self, evidence):
        P, rng = evidence.proba, np.random.default_rng(self.seed)
        d = P.shape[1]
        order = rng.permutation(d)
        level = np.argsort(order)
        weights = rng.normal(size=(d, d))
        chain = None
        if self.chain is Squares:
            chain = Squares(P - 1, weights * (level[:, None] >= level), 1 - 2 * P)
        elif self.chain is Logits:
            chain = Logits(6 * P - 3, weights * (level[:, None] > level))
        tables = []
        for t in range(self.n_tables):
            labels = rng.permutation(d)[: rng.integers(1, 4)].tolist()
            costs = rng.random(1 << len(labels))
            costs[1] = np.inf if t == 2 else costs[1]
            tables.append(Table(labels, costs if t % 2 else costs + P[:, :1] * (costs > 0.5)))
        penalty = None
        if self.penalty_weight is not None:
            penalty = Penalty(rng.integers(0, 2, (3, d)), self.penalty_weight, rng.random(d + 1))
        return Stages(
            label_costs=np.abs(P[..., None] - [0, 1]),
            chain=chain,
            tables=tables,
            order=order,
            offset=P[:, 0] if self.seed % 2 else -1.0,
            scale=1.5,
            power=self.power,
            penalty=penalty,
            exact=self.exact,
            exceptions=rng.permutation(every_labelset(d))[: self.n_exceptions],
        )

    def score(self, evidence, Y):
        stages = self.stages(evidence)
        scores = stages.score(Y) + (0 if self.exact else Y.sum(axis=1) % 3)
        excepted = (Y[:, None] == stages.exceptions).all(axis=2).any(axis=1)
        return np.where(excepted, 4 * evidence.proba[:, -1] + Y.sum(axis=1), scores)


class Ruled:
    def __init__(self, rules):
        self.rules = rules

    def fit(self, Y, label_names):
        self.codec_ = LabelCodec(label_names)

    def contains(self, Y):
        return self.rules.allows(Y)


class Pruned(Ruled):
    def constraints(self):
        return self.rules


measures = st.builds(
    RandomMeasure,
    st.integers(0, 999),
    st.sampled_from([None, Squares, Logits]),
    st.integers(0, 4),
    st.sampled_from([0.5, 1.0, 2.0]),
    st.booleans(),
    st.sampled_from([0, 1, 9]),
    st.sampled_from([None, None, 0.0, 0.7]),
)
combinations = st.dictionaries(st.integers(0, 5), st.integers(0, 1), min_size=2, max_size=3)
rules = st.builds(
    Constraints,
    min_labels=st.integers(0, 2),
    max_labels=st.none() | st.integers(3, 6),
    forbidden=st.lists(combinations, max_size=2),
)


@settings(max_examples=50)
@given(measures, rules, st.sampled_from([Ruled, Pruned]), levels.filter(lambda level: level > 0.05))
def test_any_offer_gives_the_regions_of_its_score(measure, rules, space, level):
    _, Y, P = problem(400, 6, measure.seed)
    P, Y = P[rules.allows(Y)][:100], Y[rules.allows(Y)][:100]
    model = ConformalClassifier("precomputed", measure, space(rules), 0.9, random_state=0)
    # Enough for 64 label-sets, but so little that summaries must probe.
    model.set_params(search_budget=4000).fit(P, Y)
    P, everything = P[:6], every_labelset(6)
    regions, best = model.predict_regions(P, level), model.predict_best(P, 4)
    table = model.p_value_table(P)
    assert np.array_equal(model.candidates(), everything[rules.allows(everything)])
    summary = regions.summary()
    for row, region in enumerate(regions):
        assert summary.always[row].tolist() == (region.all(axis=0) & (len(region) > 0)).tolist()
        assert summary.never[row].tolist() == (~region.any(axis=0) & (len(region) > 0)).tolist()
        p_values = model.p_value(P[[row] * 64], everything)
        assert as_set(region) == as_set(everything[p_values > level])
        assert regions.sizes[row] == len(region) == (p_values > level).sum()
        descending = sorted(p_values, reverse=True)
        assert regions.p_values(row).tolist() == descending[: len(region)]
        assert best.p_values[row].tolist() == descending[:4]
        assert model.p_value(P[[row] * 4], best.labelsets[row]).tolist() == descending[:4]
        assert table[row].tolist() == p_values[rules.allows(everything)].tolist()
