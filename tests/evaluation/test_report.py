"""The report in a real browser. It needs Chromium and its driver on PATH."""

import os
import shutil

import pytest
from selenium import webdriver

from decocdr_ray.evaluation.report import render_report

_FLAGS = "headless disable-gpu disable-quic no-first-run disable-background-networking "
_FLAGS += "disable-component-update disable-sync disable-dev-shm-usage"


@pytest.fixture(scope="module")
def page(request, tmp_path_factory):
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.fail("chromium or chromedriver is not on PATH; `make test` installs both")
    file = tmp_path_factory.mktemp("report") / "report.html"
    file.write_text(render_report(request.getfixturevalue("study")[1]), encoding="utf-8")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    for flag in [*_FLAGS.split(), *["no-sandbox"] * (os.geteuid() == 0)]:
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        browser.get(file.as_uri())
        yield browser


def test_markup_in_titles_and_domains_stays_text(page, small):
    text = page.find_element("tag name", "body").text
    assert all(name in text for name in (small.markup, small.target, *small.local))
    assert small.target in page.title
    assert page.find_elements("css selector", "script, i, img:not([src^='data:'])") == []


def test_it_opens_offline_with_the_answer_then_plots_then_tables(page, study):
    results = study[1]
    assert page.get_log("browser") == []
    assert page.execute_script("return performance.getEntriesByType('resource').length") == 0
    widths = page.execute_script("return [...document.images].map(image => image.naturalWidth)")
    assert len(widths) == 2 + sum(len(each.charts) for each in results.experiments.values())
    assert min(widths) > 0
    answer, plot, table = (
        page.find_element("css selector", s) for s in (".answer", "img", "table")
    )
    assert answer.text.splitlines() == results.answer
    assert answer.location["y"] < plot.location["y"] < table.location["y"]
    assert all(results.protocol in each.text for each in page.find_elements("tag name", "figure"))


@pytest.mark.parametrize("width", [360, 1300])
def test_the_page_never_scrolls_sideways(page, width):
    screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    page.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    assert page.execute_script("return document.documentElement.scrollWidth") <= width
