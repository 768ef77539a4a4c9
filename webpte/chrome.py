"""Where Chrome is, and the flags that give it a WebGPU adapter."""

import os
import shutil
import sys
from pathlib import Path

from webpte.errors import Error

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


def may_sandbox() -> bool:
    """Chrome refuses to run its sandbox as root."""
    return sys.platform != "linux" or os.geteuid() != 0
