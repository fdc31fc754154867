"""An audit as a page that someone can sign. The template escapes every text."""

from functools import cache
from typing import TYPE_CHECKING

from labelsure._reports.findings import as_target
from labelsure._reports.lines import BAND, COUNT, LABEL, OVERALL, STRATUM, SUBGROUP
from labelsure._reports.result import Result
from labelsure._reports.tables import Row, rows_for, threshold_rows

if TYPE_CHECKING:
    import jinja2

_WEAKEST_SHOWN = 16


@cache
def _template() -> "jinja2.Template":
    import jinja2  # Only a page needs it.

    loader = jinja2.PackageLoader(__package__, ".")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.trim_blocks = environment.lstrip_blocks = True
    return environment.get_template("page.html")


def render(result: Result, is_whole: bool) -> str:
    """A whole document, or else the part of it that a notebook shows."""
    account, survey = result._account, result._survey
    promised: dict[str, tuple[list[Row], int]] = {}
    unpromised: dict[str, tuple[list[Row], int]] = {}
    for by in OVERALL, STRATUM, LABEL, SUBGROUP, BAND, COUNT:
        for tables, has_promise in (promised, True), (unpromised, False):
            own = [
                line
                for line in result.lines
                if line.by == by and (line.chance is not None) == has_promise
            ]
            if own:
                tables[by] = rows_for(result, own, _WEAKEST_SHOWN), len(own)
    return _template().render(
        is_whole=is_whole,
        audit=result,
        account=account,
        words=account.words,
        named=account.named,
        as_target=as_target,
        survey=survey,
        findings=result._first_findings,
        steps=result._steps,
        promised=promised,
        unpromised=unpromised,
        thresholds=None
        if isinstance(survey.thresholds, str)
        else threshold_rows(survey.thresholds),
    )
