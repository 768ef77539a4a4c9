"""The browser and the case store, for every test here."""

import os
from dataclasses import asdict
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

import webpte
from webpte.check import check_runs
from webpte.exporter.cases import CaseStore
from webpte.report import CaseResult

ROOT = Path(__file__).resolve().parents[1]

pytest.register_assert_rewrite("table")


@pytest.fixture(scope="session")
def browser():
    with webpte.Browser() as browser:
        yield browser


@pytest.fixture(scope="session")
def store():
    return CaseStore(os.environ.get("WEBPTE_CASES", ROOT / ".cache" / "cases"))


@pytest.fixture
def page(browser):
    """A Playwright page, in a second browser with the same adapter, for tests that click and look."""
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(**browser.launch_options).new_page()


@pytest.fixture
def check_case(browser, store, request):
    """Run the case that `build(*args)` makes, record it in the artifact, assert that it passes, and return it."""

    def check(name, lowering, tolerance, build, *args, **load_options):
        label = " ".join([name, *(f"{option}={value}" for option, value in load_options.items())])
        try:
            stored = store.get(f"{name}-{lowering}", build, *args)
            with browser.load(stored.pte, data=stored.data, **load_options) as model:
                result = CaseResult(label, lowering, tolerance, check_runs(model, stored.runs, tolerance))
        except webpte.Error as error:
            result = CaseResult(label, lowering, tolerance, error=str(error))
        # A test's properties reach the process that writes the artifact, under xdist too.
        entry = {"browser": f"Chrome {browser.version}", "adapter": str(browser.adapter), "result": asdict(result)}
        request.node.user_properties.append(("numerics", entry))
        if result.problems:
            pytest.fail(f"{label} ({lowering}): " + "\n".join(result.problems), pytrace=False)
        return stored

    return check
