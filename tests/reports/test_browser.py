"""The page in Chromium: on a phone, in the dark, and at the width of A4."""

import shutil
import subprocess

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from labelsure import (
    ConformalClassifier,
    RiskController,
    SelectiveClassifier,
    VerdictClassifier,
    audit,
    certify,
    compare,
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
# Words that lie on two lines. A digest is no word.
BROKEN = """() => {
    const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), found = [];
    const words = /\\b\\w{2,40}\\b/g;
    while (texts.nextNode()) for (const word of texts.currentNode.data.matchAll(words)) {
        const range = new Range();
        range.setStart(texts.currentNode, word.index);
        range.setEnd(texts.currentNode, word.index + word[0].length);
        if (range.getClientRects().length > 1) found.push(word[0]);
    }
    return found;
}"""
SMALLEST_TEXT = """() => Math.min(...[...document.querySelectorAll("p, li, th, td, small")]
    .map(element => parseFloat(getComputedStyle(element).fontSize)))"""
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


def test_a_phones_first_screen_says_whether_to_approve_and_no_count_is_tiny(tab):
    proba, truth = fair_scores(3000)
    required = {"precision": 0.9, "recall": 0.9, "label_recall": 0.85}
    policy = certify(proba[:2000], truth[:2000], recalibrator=None, measure=None, **required)
    proba, truth = proba[2000:], truth[2000:]
    pages = [
        (audit(policy, proba, truth), "You can approve"),
        (audit(policy, proba, truth[::-1]), "Do not approve"),
        (audit(policy, proba[:20], truth[:20]), "Do not approve"),
        (compare(policy, proba, policy, proba, truth), "No clear difference"),
    ]
    tab.set_viewport_size({"width": PHONE, "height": 844})
    tab.emulate_media(media="screen")
    for report, decision in pages:
        tab.set_content(report.to_html())
        place = tab.get_by_text(decision).first.bounding_box()
        assert place["y"] + place["height"] < 844 / 2
        assert tab.evaluate(SMALLEST_TEXT) >= 13
        assert tab.evaluate(CUT) == []


def test_no_word_breaks_on_a_phone_and_each_printed_page_has_a_number_and_the_title(tab, tmp_path):
    names, title = ["Pleural_Thickening", "Cardiomegaly", "Pneumothorax", "Consolidation"], '"A</b'
    proba, truth = (table.set_axis(names, axis=1) for table in (P, Y))
    strata = pd.Series(["outpatient", "emergency"] * 1500)
    model = VerdictClassifier("precomputed", guarantee="per-label")
    model.fit(proba[:2000], truth[:2000], strata=strata[:2000])
    tab.set_content(
        audit(model, proba[2000:], truth[2000:], strata=strata[2000:], title=title).to_html()
    )
    tab.set_viewport_size({"width": PHONE, "height": 800})
    tab.emulate_media(media="screen")
    assert tab.evaluate(BROKEN) == []
    assert tab.evaluate("document.documentElement.scrollWidth") <= PHONE
    if not shutil.which("pdftotext"):
        pytest.skip("pdftotext is not on the PATH")
    tab.emulate_media(media="print")
    tab.pdf(path=tmp_path / "page.pdf", prefer_css_page_size=True)
    text = subprocess.check_output(["pdftotext", tmp_path / "page.pdf", "-"], text=True)
    pages = text.split("\f")[:-1]
    assert len(pages) > 1
    for number, page in enumerate(pages, 1):
        assert f"Page {number} of {len(pages)}" in page
        assert f"{title}, " in page
