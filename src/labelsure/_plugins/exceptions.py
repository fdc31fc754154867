"""The warnings and errors that labelsure raises, beyond Python's and scikit-learn's."""


class GuaranteeError(ValueError):
    """The data shows that a promise would be void, so nothing was changed."""


class LabelsureWarning(UserWarning):
    """The base of every labelsure warning."""


class GuaranteeWarning(LabelsureWarning):
    """The guarantee holds only because the answer says little, or a weak sign speaks against it."""


class SearchWarning(LabelsureWarning):
    """The search budget ran out before an answer was proved."""


class PluginWarning(LabelsureWarning):
    """A plugin, or one of its components, was left out."""


class PluginError(ValueError, TypeError):
    """A component broke its protocol: it lacks a method, or returned something unusable."""
