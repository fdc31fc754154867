"""The page in Chromium: on a phone, in the dark, and at the width of A4."""

import shutil

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from labelsure import (
    ConformalClassifier,
    RiskController,
    SelectiveClassifier,
    VerdictClassifier,
    audit,
)
from samples import fair_scores

PHONE, A4_INSIDE_MARGINS = 390, int((210 - 2 * 16) / 25.4 * 96)
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
NAMES = ["Enlarged_cardiomediastinum_" * 5, "a long name with spaces " * 5, "肺炎" * 40, "b"]
P, Y = (pd.DataFrame(table, columns=NAMES) for table in fair_scores(3000))
KINDS = [
    SelectiveClassifier(),
    VerdictClassifier(),
    VerdictClassifier(guarantee="per-label"),
    RiskController(),
    ConformalClassifier(),
]
# Text that leaves the page or its own cell.
CUT = """() => [...document.querySelectorAll("h1, h2, h3, p, li, th, td")].filter(element =>
    element.getBoundingClientRect().right > innerWidth + 0.5 ||
    element.scrollWidth > element.clientWidth + 1).map(element => element.innerText)"""
# The least contrast of any text with what lies behind it, as WCAG 2 defines it.
CONTRAST = """() => {
    const light = colour => colour.match(/[\\d.]+/g).slice(0, 3).map(c => c / 255)
        .map(c => c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4)
        .reduce((sum, c, i) => sum + c * [0.2126, 0.7152, 0.0722][i], 0.05);
    const paper = element => {
        const colour = getComputedStyle(element).backgroundColor;
        return colour == "rgba(0, 0, 0, 0)" ? paper(element.parentElement) : light(colour);
    };
    const ratios = [...document.querySelectorAll("h1, h2, h3, p, li, th, td, small")]
        .map(element => light(getComputedStyle(element).color) / paper(element));
    return [Math.min(...ratios.map(r => Math.max(r, 1 / r))), paper(document.querySelector("h1"))];
}"""


@pytest.fixture(scope="module")
def tab():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE).new_page()


@pytest.mark.parametrize("model", KINDS, ids=str)
def test_each_outcome_fits_can_be_read_and_loads_nothing(tab, model):
    model.set_params(estimator="precomputed", random_state=0).fit(P[:2000], Y[:2000])
    tests = {
        "passed": (P[2000:], Y[2000:]),
        "failed": (P[2000:], Y[2000:] == 0),
        "inconclusive": (P[-1:], Y[-1:]),
    }
    requests = []
    tab.on("request", lambda request: requests.append(request.url))
    for outcome, rows in tests.items():
        report = audit(model, *rows, 0.2, title=NAMES[0], row_name="radiographs")
        assert report.outcome == outcome
        tab.set_content(report.to_html())
        for media, scheme, width in [
            ("screen", "light", PHONE),
            ("screen", "dark", PHONE),
            ("print", "dark", A4_INSIDE_MARGINS),
        ]:
            tab.set_viewport_size({"width": width, "height": 800})
            tab.emulate_media(media=media, color_scheme=scheme)
            assert tab.evaluate("document.documentElement.scrollWidth") <= width
            assert tab.evaluate(CUT) == []
            contrast, paper = tab.evaluate(CONTRAST)
            assert contrast >= 4.5
            assert (paper < 0.1) == ((media, scheme) == ("screen", "dark"))
    assert not requests
