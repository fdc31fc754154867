"""One line of an audit's table: what became of one promise in one subset of the test rows."""

from typing import NamedTuple

# The values of `by`: how the subset was chosen.
OVERALL = "overall"
STRATUM = "stratum"
BAND = "band"
SUBGROUP = "subgroup"
LABEL_COUNT = "number of labels"
LABEL = "label"
# The `by` of several thin subsets that are tested together, for each kind that can be.
POOL_OF = {LABEL: "thin labels", STRATUM: "thin strata", BAND: "thin bands"}

# The values of `status`. `hypotheses.py` defines them.
FAILS = "fails"
OPEN = "open"
SHOWN = "shown"
POOLED = "pooled"

# The `measure` of a review budget. As with every other measure, more of it is better.
UNREVIEWED = "share without review"

# Ends the `value` of a band's line that adds up the labels with a promise of their own.
OF_PROMISED_LABELS = ": required labels"

# A figure from fewer events than this is too rough to be read, or to count as shown.
FEWEST_TO_TELL = 10


class AuditRow(NamedTuple):
    """Its fields are public, as the columns of `Audit.to_frame` and in JSON.

    Attributes
    ----------
    by, value : the kind of subset, and its name
    rows : the number of events, which need not be rows
    counted : what the events are, such as "true tags"
    observed : the share of them that are right or, if `is_mean`, the mean of each row's own share
    low, high : bounds on the true figure, each with 95% confidence
    target : the figure that is promised, which is 1 - level
    mean_size, median_size : the size of the subset's answers, such as the share that is reviewed
    cut_share : the share of its rows whose search stopped early, so that their size is too low
    measure : the name of the figure, such as "recall"
    chance : the p-value of the null hypothesis that the target is met, if that is tested
    pass_mark : the figure that `low` must reach, which is 1 - tolerated error
    status : None if nothing is promised for the subset
    """

    by: str
    value: str
    rows: int
    observed: float
    low: float
    high: float
    target: float
    mean_size: float
    median_size: float
    cut_share: float
    measure: str
    counted: str
    is_mean: bool
    chance: float | None = None
    pass_mark: float | None = None
    status: str | None = None

    @property
    def is_telling(self) -> bool:
        """Whether its events are enough for a figure to mean something."""
        return self.rows >= FEWEST_TO_TELL

    @property
    def kept(self) -> int:
        """The number of events that are right."""
        if self.rows == 0:
            return 0
        return round(self.observed * self.rows)

    @property
    def has_errors(self) -> bool:
        return self.observed < 1

    @property
    def is_short(self) -> bool:
        """Whether the figure is below its target, as printed to a tenth of a percent."""
        return round(self.observed, 3) < round(self.target, 9)

    @property
    def is_surely_short(self) -> bool:
        """Whether its whole interval is below the target."""
        return self.high < self.target

    @property
    def is_likely_missed(self) -> bool:
        """Whether its whole interval is below the pass mark, so more rows are unlikely to help."""
        return self.is_telling and self.high < (self.pass_mark or 0)

    @property
    def is_main(self) -> bool:
        """Whether it is about all rows, for all labels or some, and not about a part of them."""
        return self.by in (OVERALL, LABEL, POOL_OF[LABEL])

    @property
    def is_pool(self) -> bool:
        return self.by in POOL_OF.values()

    @property
    def is_budget(self) -> bool:
        return self.measure == UNREVIEWED
