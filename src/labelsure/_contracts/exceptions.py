"""The warnings and errors that labelsure raises, beyond Python's and scikit-learn's."""


class LabelsureWarning(UserWarning):
    """The base of every labelsure warning."""


class GuaranteeWarning(LabelsureWarning):
    """The guarantee may not hold, or holds only because the answer says nothing."""


class SearchWarning(LabelsureWarning):
    """The search budget ran out before an answer was proved."""


class PluginWarning(LabelsureWarning):
    """A plugin, or one of its components, was left out."""


class PluginError(ValueError, TypeError):
    """A component broke its protocol: it lacks a method, or returned something unusable."""
