import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from labelsure import make_component
from labelsure._plugins.discovery import registry
from samples import as_set, every_labelset


@pytest.mark.parametrize("name", registry().names("label_space"))
@given(st.data(), st.sampled_from([1, 2, 8, 9, 62, 63, 64, 65, 128, 200]))
def test_names_rows_and_codes_are_in_bijection(name, data, n_labels):
    codes = data.draw(st.lists(st.integers(0, 2**n_labels - 1), max_size=5))
    codes += [0, 2**n_labels - 1]
    names = tuple(f"label {j}" for j in range(n_labels))
    Y = np.array([[code >> j & 1 for j in range(n_labels)] for code in codes])
    codec = make_component("label_space", name).fit(Y, names).codec_
    assert codec.encode(Y).tolist() == codes
    assert codec.encode(Y).dtype == (np.int64 if n_labels <= 63 else object)
    assert np.array_equal(codec.decode(codec.encode(Y)), Y)
    assert codec.to_names(Y) == [tuple(np.array(names)[row == 1]) for row in Y]
    assert np.array_equal(codec.from_names(codec.to_names(Y)), Y)


@given(st.lists(st.integers(0, 1024) | st.just(512), min_size=1, max_size=6))
def test_error_vectors_determine_labelsets_unless_a_probability_is_half(numerators):
    proba = np.array(numerators) / 1024
    errors = as_set(np.abs(every_labelset(len(proba)) - proba))
    assert len(errors) == 2 ** (proba != 0.5).sum()
