"""Check the browser, the adapter and the exporter, and give the cure for whatever is missing."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from importlib.metadata import PackageNotFoundError, version

from webpte import chrome
from webpte.browser import Browser
from webpte.cli.common import add_browser_arguments
from webpte.errors import Error
from webpte.timing import TIMING_FLAGS

_DRIVER_CURE = (
    "Update the GPU's driver, and look at chrome://gpu. On Linux, Chrome needs the Vulkan loader (libvulkan1) "
    "and the GPU's Vulkan driver, and `vulkaninfo --summary` must list the GPU."
)
_FEATURES = {
    "shader-f16": "f16 files still run, in f32",
    "subgroups": "everything still runs",
    "timestamp-query": "only profiling needs it",
}


@dataclass(frozen=True)
class Finding:
    subject: str
    status: str  # "ok"; "note" if something is slower or absent; "error" if no model can run
    detail: str
    cure: str | None = None


def configure(parser: ArgumentParser) -> None:
    add_browser_arguments(parser)


def run(options: Namespace) -> int:
    findings = [*_check_browser(options.adapter), _check_exporter()]
    if options.json:
        print(json.dumps([asdict(finding) for finding in findings]))
    else:
        for finding in findings:
            print(f"{finding.status:6}{finding.subject:10}{finding.detail}")
            if finding.cure:
                print(f"{'':16}{finding.cure}")
    return any(finding.status == "error" for finding in findings)


def _check_browser(wanted: str | None) -> Iterator[Finding]:
    try:
        browser = Browser(adapter=wanted, flags=TIMING_FLAGS)  # which reveal the GPU's name
    except Error as error:
        cure = {"no-webgpu": _DRIVER_CURE, "browser": chrome.INSTALL_CURE}.get(error.code)
        yield Finding("browser", "error", str(error), cure)
        return
    browser.close()
    yield Finding("browser", "ok", f"{browser.version} at {browser.launch_options['executable_path']}")
    if browser.launch_options.get("chromium_sandbox", True):
        yield Finding("sandbox", "ok", "on")
    else:
        yield Finding("sandbox", "note", "off", "It needs a user other than root, and unprivileged user namespaces.")
    adapter = browser.adapter
    if adapter.software:
        cure = _DRIVER_CURE if chrome.may_have_gpu() else "This machine shows no GPU. In a container, pass one in."
        yield Finding("adapter", "note", f"{adapter}: right, but slow", cure)
    else:
        yield Finding("adapter", "ok", str(adapter))
    yield Finding("features", "ok", ", ".join(name for name in _FEATURES if name in adapter.features) or "baseline")
    for name, effect in _FEATURES.items():
        if name not in adapter.features:
            yield Finding("features", "note", f"no {name}: {effect}", "A newer browser, driver or GPU may have it.")


def _check_exporter() -> Finding:
    try:
        return Finding("exporter", "ok", ", ".join(f"{name} {version(name)}" for name in ("torch", "executorch")))
    except PackageNotFoundError as error:
        cure = 'To export models, install the extra: `pip install ".[export]"` in a clone of webpte.'
        return Finding("exporter", "note", f"{error.name} is not installed", cure)
