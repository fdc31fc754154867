"""What an audit measured and found, before it is shown in any form."""

import attrs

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
    _power: str
    _cost: str
    _label_measure: str
    _margin: float | None
    _survey: Survey = attrs.field(eq=False)

    @property
    def passed(self) -> bool:
        return self.outcome == PASSED

    def _verdict(self) -> list[str]:
        findings = list(self.findings[:_FINDINGS_SHOWN])
        if (more := len(self.findings) - _FINDINGS_SHOWN) > 0:
            findings.append(f"{more} more findings are not shown.")
        fine = "no lower than chance can explain"
        if self._margin:
            fine = f"shown to be within {self._margin:g} of its target, with 95% confidence"
        return findings or [f"{self.measure[0].upper()}{self.measure[1:]} is {fine}."]


def as_json(result: Result) -> dict[str, object]:
    survey, thresholds = result._survey, result._survey.thresholds
    fields = (field.name for field in attrs.fields(Result) if field.name[0] != "_")
    table = None if isinstance(thresholds, str) else thresholds.reset_index()
    return {name: getattr(result, name) for name in (*fields, "passed")} | {
        "lines": [line._asdict() for line in result.lines],
        "assumptions": survey.assumptions,
        "power": result._power,
        "costs": [cost._asdict() for cost in survey.costs],
        # JSON has no infinity, and a probability is never beyond these.
        "thresholds": None
        if table is None
        else table.replace({-float("inf"): -1, float("inf"): 2}).to_dict("records"),
        "record": survey.record,
    }
