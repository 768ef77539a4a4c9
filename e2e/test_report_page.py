"""The HTML report, opened from a file."""

import numpy as np
import pytest
from playwright.sync_api import expect

from webpte.compare import Tolerance, compare
from webpte.report import CaseResult, Environment, Report
from webpte.report.results import KernelTime, Layer, Operation

MARKUP = "</script><img src=x onerror=alert(1)><!--"


@pytest.fixture(scope="module")
def report_file(tmp_path_factory):
    golden, tolerance = np.linspace(1, 2, 8), Tolerance(rtol=1e-3)
    right, wrong = (compare(np.float32(golden * factor), golden, "float32", tolerance) for factor in (1, 1.5))
    environment = Environment("Chrome", "an adapter", "versions")
    cases = [CaseResult(f"case {n:04}", "portable", tolerance, [[right]], None, environment) for n in range(4999)]
    layers = [Layer(Operation("linear", f"layers.{n}", ""), "gemm", (8,), 10.0**-n, 0, 1e-7) for n in range(5)]
    kernels = [KernelTime("gemm", ["addmm"], (8,), 0.25)] * 2
    cases.append(CaseResult(MARKUP, "vulkan", tolerance, [[wrong]], None, environment, layers=layers, kernels=kernels))
    path = tmp_path_factory.mktemp("report") / "report.html"
    Report(cases).save(path)
    return path


def test_five_thousand_cases_sort_filter_and_open(page, report_file):
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(report_file.as_uri())
    names = page.locator("#cases tbody button")
    expect(page.locator("h1")).to_have_text("Failed: 4999 of 5000 cases match float64")
    expect(names).to_have_count(200)
    expect(names.first).to_have_text(MARKUP)

    names.first.click()
    expect(page.get_by_label("Relative L2 error by layer").locator("circle")).to_have_count(5)
    for text in ["8 of 8 elements are wrong", "Worst elements", "addmm[8]20.5"]:
        expect(page.locator(".details")).to_contain_text(text)

    for _ in range(2):
        page.locator("#cases thead button").first.click()
    expect(names.first).to_have_text("case 4998")
    page.locator("#more").click()
    expect(names).to_have_count(400)
    page.locator("#filter").fill("PORTABLE 123")
    expect(names).to_have_count(15)
    page.locator("#filter").fill("")
    page.locator("#failed").check()
    expect(names).to_have_count(1)
    assert (requests, errors, page.locator("img").count()) == ([report_file.as_uri()], [], 0)


def test_an_output_of_nans_shows_no_small_error(page, tmp_path):
    output = compare(np.full(4, np.nan, np.float32), np.ones(4), "float32", Tolerance())
    Report([CaseResult("nan", "portable", None, [[output]])]).save(tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("#cases tbody tr").first.locator(".number")).to_have_text(["inf"] * 4 + [""])
