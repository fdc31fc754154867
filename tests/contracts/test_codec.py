import pytest

from labelsure import LabelCodec

CODEC = LabelCodec(["a", "b"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: LabelCodec(["a", "a"]), r"\['a'\] repeat"),
        (lambda: CODEC.decode([4]), "got 4"),
        (lambda: CODEC.decode([-1]), "got -1"),
        (lambda: CODEC.encode([[0, 2]]), "got 2"),
        (lambda: CODEC.encode([[0, 1, 1]]), r"shape \(n, 2\)"),
        (lambda: CODEC.from_names([["c"]]), "Unknown label 'c'"),
        (lambda: CODEC.from_names(["ab"]), "collection of names"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()
