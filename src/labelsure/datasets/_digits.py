"""A multi-label problem that needs no download."""

from labelsure._contracts.codec import LabelCodec
from labelsure.datasets._record import Dataset

# The segments a to g of a seven-segment display, and those that each digit lights.
_SEGMENTS = ["top", "upper-right", "lower-right", "bottom", "lower-left", "upper-left", "middle"]
_LIT = ["abcdef", "bc", "abdeg", "abcdg", "bcfg", "acdfg", "acdefg", "abc", "abcdefg", "abcdfg"]


def load_digit_segments() -> Dataset:
    """scikit-learn's 1,797 digit images, labelled with the display segments that each lights.

    Examples
    --------
    >>> load_digit_segments().Y.shape
    (1797, 7)
    """
    from sklearn.datasets import load_digits  # Slow, and every model imports this package.

    digits = load_digits()
    Y = LabelCodec(list("abcdefg")).from_names(map(list, _LIT))[digits.target]
    return Dataset(digits.data, Y, list(_SEGMENTS), list(digits.feature_names))
