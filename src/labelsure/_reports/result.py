"""What an audit measured and found, before it is shown in any form."""

import attrs

from labelsure._reports.account import Account
from labelsure._reports.findings import PASSED
from labelsure._reports.lines import Line
from labelsure._reports.survey import Survey

_FINDINGS_SHOWN = 12


@attrs.frozen(repr=False, kw_only=True)
class Result:
    measure: str
    unit: str
    lines: tuple[Line, ...]
    findings: tuple[str, ...]
    n_rows: int
    mean_size: float
    median_size: float
    empty_share: float
    cut_share: float
    outcome: str
    promise: str
    cautions: tuple[str, ...]
    warnings: tuple[str, ...]
    _account: Account
    _survey: Survey = attrs.field(eq=False)

    @property
    def passed(self) -> bool:
        return self.outcome == PASSED

    @property
    def _first_findings(self) -> list[str]:
        more = len(self.findings) - _FINDINGS_SHOWN
        return [
            *self.findings[:_FINDINGS_SHOWN],
            *[f"There are {more:,} more findings."] * (more > 0),
        ]

    @property
    def _steps(self) -> list[str]:
        return self._account.steps(self.outcome, bool(self.cautions))


def as_json(result: Result) -> dict[str, object]:
    survey, thresholds = result._survey, result._survey.thresholds
    fields = (field.name for field in attrs.fields(Result) if field.name[0] != "_")
    table = None if isinstance(thresholds, str) else thresholds.reset_index()
    return {name: getattr(result, name) for name in (*fields, "passed")} | {
        "lines": [
            line._asdict() | ({} if line.rows else {"observed": None}) for line in result.lines
        ],
        "title": result._account.title,
        "results": result._account.results,
        "cost": result._account.cost,
        "steps": result._steps,
        "assumptions": survey.assumptions,
        "power": result._account.power,
        "costs": [cost._asdict() for cost in survey.costs],
        # JSON has no infinity, and a probability is never beyond these.
        "thresholds": None
        if table is None
        else table.replace({-float("inf"): -1, float("inf"): 2}).to_dict("records"),
        "record": survey.record,
    }
