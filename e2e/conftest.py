"""The browser and the case store, for every test here."""

import os
import shutil
from dataclasses import replace
from html import escape
from pathlib import Path

import pytest
from font import block_font
from playwright.sync_api import sync_playwright
from sabotage import Sabotage
from samples import sample

import webpte
from webpte.check import check_runs
from webpte.exporter.cases import CaseStore
from webpte.report import CaseResult, Environment

ROOT = Path(__file__).resolve().parents[1]


class NoBrowser:
    """With --export-to, a test runs until it first uses the browser, by when it has asked for its cases."""

    def __getattr__(self, name):
        pytest.skip("only exporting")


@pytest.fixture(scope="session")
def browser(pytestconfig, request):
    if pytestconfig.getoption("export_to"):
        return NoBrowser()
    return request.getfixturevalue("webpte_browser")


@pytest.fixture(scope="session")
def store(pytestconfig):
    store = CaseStore(os.environ.get("WEBPTE_CASES", ROOT / ".cache" / "cases"))
    yield store
    if target := pytestconfig.getoption("export_to"):
        for folder in store.used:
            shutil.copytree(folder, Path(target, folder.name), dirs_exist_ok=True)


@pytest.fixture(scope="session")
def fonts(tmp_path_factory):
    """The system's fonts and one more, since Chrome crashes on a page with text if it finds none at all."""
    folder = tmp_path_factory.mktemp("fonts")
    (folder / "blocks.ttf").write_bytes(block_font())
    system = escape(os.environ.get("FONTCONFIG_FILE", "/etc/fonts/fonts.conf"))
    settings = f'<include ignore_missing="yes">{system}</include><dir>{folder}</dir><cachedir>{folder}/cache</cachedir>'
    (folder / "fonts.conf").write_text(f"<fontconfig>{settings}</fontconfig>")
    return folder / "fonts.conf"


@pytest.fixture
def page(browser, fonts):
    """A Playwright page, in a second browser with the same adapter, for tests that click and look."""
    if browser.engine != "chrome":
        pytest.skip("Playwright drives only Chrome here")
    environment = os.environ | {"FONTCONFIG_FILE": str(fonts)}
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(**browser.launch_options, env=environment).new_page()


@pytest.fixture(scope="session")
def load_options(pytestconfig):
    """What --profile and --no-fusion ask of `Browser.load`."""
    option = pytestconfig.option
    return ({"profile": option.profile} if option.profile else {}) | ({"fusion": False} if option.no_fusion else {})


@pytest.fixture
def check_case(browser, store, load_options, webpte_record):
    """Run the case that `build(*args)` makes, record it in the artifact, assert that it passes, and return it."""

    def check(name, lowering, tolerance, build, *args, **options):
        options = load_options | options
        label = " ".join([name, *(f"{option}={value}" for option, value in options.items())])
        stored = store.get(f"{name}-{lowering}", build, *args)
        try:
            with browser.load(stored.pte, data=stored.data, **options) as model:
                result = CaseResult(label, lowering, tolerance, check_runs(model, stored.runs, tolerance))
        except webpte.Error as error:
            result = CaseResult(label, lowering, tolerance, error=str(error))
        webpte_record(replace(result, environment=Environment.of(browser)))
        if result.problems:
            pytest.fail(f"{label} ({lowering}): " + "\n".join(result.problems), pytrace=False)
        return stored

    return check


@pytest.fixture
def sabotage(store, browser):
    """Plants faults in `browser`. They end with the test, and models that were loaded before may be lost."""
    planted = Sabotage(browser, sample(store, "scale").pte)
    yield planted
    planted.repair()
