"""Options and markers. They are at the root because pytest reads no deeper conftest before its arguments."""

import functools
import gc
import os
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

pytest_plugins = ["webpte.plugin"]
pytest.register_assert_rewrite("table")

ARTIFACTS = Path(os.environ.get("WEBPTE_ARTIFACTS", Path(__file__).parent / "artifacts"))


def pytest_addoption(parser):
    parser.addoption("--browser", choices=["chrome", "firefox"], help="default: WEBPTE_ENGINE, or else chrome")
    parser.addoption("--profile", help="force a device profile on every case")
    parser.addoption("--no-fusion", action="store_true", help="store every op's result")
    parser.addoption("--export-to", metavar="DIR", help="copy the selected cases to DIR, rather than run them")


def pytest_configure(config):
    config.addinivalue_line("markers", "exports: cannot run from stored cases, so it needs ExecuTorch")
    config.option.webpte_report = config.option.webpte_report or ARTIFACTS / "numerics.html"
    if config.option.browser:
        os.environ["WEBPTE_ENGINE"] = config.option.browser


def pytest_runtest_setup(item):
    if item.get_closest_marker("exports") and (item.config.option.export_to or not find_spec("executorch")):
        pytest.skip("has no stored cases")


def pytest_runtest_teardown():
    if "executorch.exir" in sys.modules:
        speed_up_exports()


@functools.cache
def speed_up_exports():
    """Half of a small export's time goes on listing torch's ops again and again, and on collecting among them."""
    utils = sys.modules["torch._export.utils"]
    utils._materialize_cpp_cia_ops = functools.cache(utils._materialize_cpp_cia_ops)
    gc.freeze()
