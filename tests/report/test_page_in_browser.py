"""These skip unless Chromium or Chrome is on the PATH."""

import shutil
from dataclasses import replace

import pytest
from data.folders import scene
from evaluation.scenes import boxes_of

from boxwood.data.dataset import Sample
from boxwood.evaluation.diagnosis import diagnose
from boxwood.report.page import write_report
from boxwood.report.subject import Subject

BROWSER = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
MARKUP = '</script><img src=x onerror="document.title=1">{{ 7*7 }}&amp;<!--'
FILE = "<b>&lt;'.jpg"
LEFT, RIGHT, CORNER = [20, 10, 60, 50], [120, 10, 160, 50], [170, 70, 190, 90]
PICTURES = {  # the truth, then the detections
    "right.jpg": (boxes_of([LEFT]), boxes_of([LEFT], [0.9])),
    "faint.jpg": (boxes_of([LEFT]), boxes_of([LEFT], [0.2])),
    FILE: (boxes_of([LEFT, RIGHT]), boxes_of([LEFT, RIGHT, CORNER], [0.8, 0.7, 0.6], [0, 1, 1])),
}


@pytest.fixture(scope="module")
def browser():
    if not BROWSER:
        pytest.skip("needs Chromium")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=BROWSER, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder, samples, found = tmp_path_factory.mktemp("report"), [], []
    for seed, (name, boxes) in enumerate(PICTURES.items()):
        truth, detections = (replace(each, classes=("cat", MARKUP)) for each in boxes)
        scene(seed).save(folder / name)
        samples.append(Sample(folder / name, 200, 100, truth))
        found.append(detections)
    subject = Subject(data=folder / FILE, model=MARKUP, threshold=0.5, split=MARKUP)
    write_report(folder / "report.html", subject, diagnose(samples, found, 0.5))
    return (folder / "report.html").as_uri()


@pytest.fixture
def page(browser, report):
    """Every test also shows that the page raises no error and asks for nothing but itself."""
    page, complaints, requests = browser.new_page(offline=True), [], []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(report)
    yield page
    page.close()
    assert complaints == []
    assert [url for url in requests if not url.startswith("data:")] == [report]


def names(page):
    return page.locator("#cards .name").all_inner_texts()


def figures(page):
    return [page.inner_text(id) for id in ("#threshold", "#precision", "#recall")]


def test_filters_pick_pictures_by_kind_and_class(page):
    assert names(page) == [FILE, "faint.jpg", "right.jpg"]
    page.select_option("#kind", label="Any mistake")
    assert names(page) == [FILE, "faint.jpg"]
    page.select_option("#kind", label="Missed (1)")
    assert names(page) == ["faint.jpg"]
    page.select_option("#label", label=MARKUP)
    assert (names(page), figures(page)) == ([], ["0.5", "0%", "-"])
    page.click("#errors >> text=Background")
    assert names(page) == [FILE]


def test_the_slider_moves_boxes_precision_and_recall(page):
    assert page.locator("#summary b").all_inner_texts()[2:] == figures(page) == ["0.5", "50%", "50%"]
    for key, expected, detections, missed in [
        ("Home", ["0.01", "60%", "75%"], 5, 0),
        ("End", ["0.99", "-", "0%"], 0, 4),
    ]:
        page.press("#level", key)
        assert figures(page) == expected
        assert page.locator("#cards .box.found").count() == detections
        assert page.locator("#cards .box.truth.mistake").count() == missed
    page.click("text=Reset")
    assert figures(page) == ["0.5", "50%", "50%"]


def test_boxes_lie_on_their_objects_and_differ_by_more_than_colour(page):
    page.click("#cards >> text=right.jpg")
    image = page.locator("#enlarged img").bounding_box()
    for source, line in (("truth", "dashed"), ("found", "solid")):
        box = page.locator(f"#enlarged .box.{source}")
        place, scale = box.bounding_box(), 200 / image["width"]
        drawn = [place["x"] - image["x"], place["y"] - image["y"], place["width"], place["height"]]
        assert [scale * value for value in drawn] == pytest.approx([20, 10, 40, 40], abs=0.5)
        assert box.evaluate("node => getComputedStyle(node).borderStyle") == line
    page.keyboard.press("ArrowLeft")
    assert page.inner_text("#viewed") == "faint.jpg"


def test_markup_in_names_stays_text_and_fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.click("#cards .card")
    assert (page.title(), page.inner_text("h1"), page.inner_text("#viewed")) == (
        f"{FILE} · Boxwood",
        FILE,
        FILE,
    )
    assert f"{MARKUP} 0.70: labelled cat" in page.locator("#listed li").all_inner_texts()
    for part in ("header", "#classes", "#confusion"):
        assert MARKUP in page.inner_text(part)
    assert "<b>&lt;" in page.inner_text("#steps")  # in a command, where the quote is escaped
    assert page.locator("img:not([src^='data:'])").count() == 0
