"""The warnings and errors that labelsure raises, beyond Python's and scikit-learn's."""


class GuaranteeError(ValueError):
    """The data shows that a promise would be void, so nothing was changed."""


class LabelsureWarning(UserWarning):
    """The base of every labelsure warning."""


class GuaranteeWarning(LabelsureWarning):
    """The guarantee is of little use or in some doubt, though nothing shows that it is void.

    Either the answer is so cautious that it says little, such as every label, or the data has a
    weak sign of a mistake, such as a classifier that looks too good to be true.
    """


class SearchWarning(LabelsureWarning):
    """The search budget ran out before an answer was proved."""


class PluginWarning(LabelsureWarning):
    """A plugin, or one of its components, was left out."""


class PluginError(ValueError, TypeError):
    """A component broke its protocol: it lacks a method, or returned something unusable."""
