import re
import shutil

import pytest
from playwright.sync_api import sync_playwright

from neurofuzz.assess import assess
from tests.assess.encoders import write_target

CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on the PATH")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def opened(browser):
    """Opens a run's report, and fails the test on any request, dialog or console message."""
    page, surprises = browser.new_page(offline=True), []
    page.on("request", lambda request: request.url.startswith(("file:", "data:")) or surprises.append(request.url))
    for event in ("dialog", "console", "pageerror"):
        page.on(event, lambda what: surprises.append(what))

    def open_report(run, width=1280):
        page.set_viewport_size({"width": width, "height": 720})
        page.goto((run.path / "report.html").as_uri())
        return page

    yield open_report
    page.close()
    assert surprises == []


def test_the_first_screen_answers_the_question(opened, run_of):
    run = run_of("demo")
    page = opened(run)
    box = page.locator("#limits").bounding_box()
    assert box["y"] + box["height"] < 720
    charge, row = run.summary.limits["charge"], page.locator("#limits tr", has_text="amplitude * phase").inner_text()
    for fact in (
        "violated",
        charge.worst_site.amount,
        "250 nC",
        f"{charge.sites} of 100 electrodes",
        "a real scene",
    ):
        assert fact in row


def test_the_map_marks_exactly_the_violated_electrodes_at_their_positions(opened, run_of):
    drawn = opened(run_of("other names")).locator("#array svg")
    marks = "".join(path.get_attribute("d") for path in drawn.locator("path.marked").all())
    centres = {
        tip.text_content().partition(":")[0]: (tip.get_attribute("cx"), tip.get_attribute("cy"))
        for tip in drawn.locator("circle").all()
    }
    assert set(re.findall(r"M(\S+) (\S+?)h", marks)) == {centres["R5"], centres["R6"]}
    assert max(centres, key=lambda name: float(centres[name][0])) == "R0"
    assert min(centres, key=lambda name: float(centres[name][1])) == "R2"


@pytest.mark.parametrize("kind", ["demo", "baseline", "hostile", "several inputs"])
def test_nothing_overflows_a_phone_and_every_picture_and_link_works(opened, run_of, kind):
    page = opened(run_of(kind), width=360)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.evaluate("[...document.images].every(image => image.naturalWidth)")
    assert page.evaluate("[...document.links].every(link => document.querySelector(link.hash))")


def test_names_and_notes_stay_text(opened, run_of):
    page = opened(run_of("hostile"))
    assert page.locator("script").count() == 0
    assert page.locator("h1").inner_text().startswith("=<script>alert(1)</script>")
    assert "=1+1<b>" in page.locator("#problems").inner_text()


def test_it_prints_with_each_problem_on_one_page(opened, run_of):
    a4_width, a4_height = 688, 1000  # inside the margins, in CSS pixels
    run = run_of("demo")
    page = opened(run, a4_width)
    page.emulate_media(media="print")
    assert page.evaluate("document.documentElement.scrollWidth") <= a4_width
    assert max(article.bounding_box()["height"] for article in page.locator("article").all()) < a4_height
    assert 3 <= len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) <= len(run.problems) + 5


def test_an_assessment_fits_a_phone_and_its_summary_one_sheet(opened, tmp_path):
    run = assess(write_target(tmp_path), tmp_path / "out", tests=300)
    page = opened(run, width=360)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    # The printed area of an A4 sheet, in CSS pixels.
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 688, "height": 1002})
    assert page.evaluate("document.documentElement.scrollWidth") <= 688
    assert page.locator("#summary").evaluate("part => part.getBoundingClientRect().bottom") < 1002
