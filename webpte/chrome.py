"""Finds Chrome and starts it through Playwright, with the flags that give it a WebGPU adapter."""

import asyncio
import json
import os
import re
import shutil
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from playwright.async_api import Browser, BrowserType, Playwright, async_playwright
from playwright.async_api import Error as PlaywrightError

from webpte.errors import Error
from webpte.launcher import Launcher

INSTALL_CURE = (
    "Install Chrome or Chromium, or run `python -m playwright install --with-deps chromium`, "
    "or set WEBPTE_CHROME to a browser's executable."
)

_NAMES = ["google-chrome", "google-chrome-stable", "chromium", "chromium-browser", "chrome"]
_HEADLESS_NAMES = ["chromium-headless-shell", "chrome-headless-shell"]
_PLACES = [
    "/opt/google/chrome/chrome",
    "/snap/bin/chromium",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    "$HOME/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    "$PROGRAMFILES/Google/Chrome/Application/chrome.exe",
    "$LOCALAPPDATA/Google/Chrome/Application/chrome.exe",
]
# Containers and some distributions deny the namespaces that the sandbox needs. The word alone is in every log.
_SANDBOX_DENIED = re.compile("sandboxing failed|No usable sandbox|SUID sandbox helper|Failed to move to new namespace")
_PROFILE = "--user-data-dir="  # Playwright refuses a caller's own, so this is always its temporary one

SOFTWARE_FLAGS = ["--enable-unsafe-webgpu", "--use-webgpu-adapter=swiftshader"]
# Without --enable-unsafe-webgpu, the page gets the features that a visitor's browser has, and no experimental ones.
HARDWARE_FLAGS = ["--enable-gpu", "--ignore-gpu-blocklist"]
if sys.platform == "linux":
    HARDWARE_FLAGS += ["--use-angle=vulkan", "--enable-features=Vulkan", "--disable-vulkan-surface"]


def find_chrome(playwright_chromium: str, setting: str | None = None) -> str:
    """The executable named by `setting` or WEBPTE_CHROME; or else the first on PATH, installed, or Playwright's."""
    if setting := setting or os.environ.get("WEBPTE_CHROME"):
        if found := shutil.which(setting):
            return found
        raise Error(f"The browser {setting} is not an executable file. {INSTALL_CURE}", "no-browser")
    # Where both are installed, the headless shell starts sooner.
    for candidate in [*_HEADLESS_NAMES, *_NAMES, *map(os.path.expandvars, _PLACES), playwright_chromium]:
        if found := shutil.which(candidate):
            return found
    raise Error(f"Found no Chrome or Chromium. {INSTALL_CURE}", "no-browser")


def may_have_gpu() -> bool:
    """On Linux without a GPU, the Vulkan flags can hang Chrome, so they are not even tried."""
    devices = ("dri/renderD*", "nvidia*", "dxg")
    return sys.platform != "linux" or any(any(Path("/dev").glob(pattern)) for pattern in devices)


@dataclass
class Chrome(Launcher):
    _driver: asyncio.Task[Playwright] | None = None
    # Playwright removes its profile late after a crash, and not at all if it stops first.
    _folders: list[str] = field(default_factory=list)

    async def open(self, url: str) -> str:
        self._driver = asyncio.create_task(async_playwright().start())
        try:
            chromium = (await asyncio.shield(self._driver)).chromium
        except Exception as error:  # Playwright has no narrower type for it
            raise Error(f"Playwright's driver failed to start: {error}", "browser") from error
        self._server_address = urlsplit(url).netloc
        self.options = {"args": [*(SOFTWARE_FLAGS if self.software else HARDWARE_FLAGS), *self.flags]}
        try:
            try:
                browser = await self._launch(chromium, sandbox=True)
            except PlaywrightError as error:
                if not _SANDBOX_DENIED.search(error.message):
                    raise
                browser = await self._launch(chromium, sandbox=False)
            # Not `new_page`: DevTools would copy every message to Playwright as base64, at a twentieth of the speed.
            devtools = await browser.new_browser_cdp_session()
            await devtools.send("Target.createTarget", {"url": url})
        except PlaywrightError as error:
            raise Error(f"The browser failed to start: {error.message}", "browser") from error
        return f"Chrome {browser.version}"

    async def close(self) -> None:
        try:
            if self._driver:
                await asyncio.wait([self._driver])
                if not self._driver.exception():  # as a Ctrl-C causes, if it comes while the driver starts
                    await self._driver.result().stop()  # it takes the browser with it
        finally:
            for folder in self._folders:
                shutil.rmtree(folder, ignore_errors=True)

    async def _launch(self, chromium: BrowserType, sandbox: bool) -> Browser:
        is_root = sys.platform == "linux" and os.geteuid() == 0  # for whom Chrome refuses to run its sandbox
        self.options["executable_path"] = find_chrome(chromium.executable_path, self.executable)
        self.options["chromium_sandbox"] = sandbox and not is_root
        # The flag lets us read the command line.
        options: dict[str, Any] = self.options | {"args": [*self.options["args"], "--enable-automation"]}
        with tempfile.TemporaryDirectory() as unused:  # the page downloads and records nothing
            browser = await chromium.launch(**options, handle_sigint=False, artifacts_dir=unused)
        command = await (await browser.new_browser_cdp_session()).send("Browser.getBrowserCommandLine")
        self._folders += [word.removeprefix(_PROFILE) for word in command["arguments"] if word.startswith(_PROFILE)]
        return browser


@dataclass
class RemoteChrome(Chrome):
    """Started by `playwright run-server --unsafe`, on any machine. `executable` is a path on that machine."""

    endpoint: str = ""

    async def _launch(self, chromium: BrowserType, sandbox: bool) -> Browser:
        self.options |= {"executable_path": self.executable, "chromium_sandbox": sandbox}
        options = {"args": self.options["args"], "chromiumSandbox": sandbox}
        if self.executable:
            options["executablePath"] = self.executable
        # The page reaches our server through Playwright's connection, so the server stays on loopback.
        headers = {"x-playwright-launch-options": json.dumps(options)}
        return await chromium.connect(self.endpoint, headers=headers, expose_network=self._server_address)
