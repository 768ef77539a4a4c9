"""Starts the user's own Firefox, with a new profile. Playwright can drive only a build of its own."""

import asyncio
import json
import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL, PIPE
from tempfile import mkdtemp

from webpte import watchdog
from webpte.errors import Error
from webpte.launcher import Launcher

_CANDIDATES = [
    "firefox",
    "firefox-esr",
    "/Applications/Firefox.app/Contents/MacOS/firefox",
    "$PROGRAMFILES/Mozilla Firefox/firefox.exe",
]

_PREFERENCES = {
    "dom.webgpu.enabled": True,
    "gfx.webgpu.ignore-blocklist": True,
    "dom.max_script_run_time": 0,
    "privacy.reduceTimerPrecision": False,
    # Open our page and nothing else.
    "browser.startup.page": 1,
    "browser.startup.firstrunSkipsHomepage": False,
    "browser.startup.homepage_override.mstone": "ignore",
    "browser.aboutwelcome.enabled": False,
    "browser.preonboarding.enabled": False,
    "browser.shell.checkDefaultBrowser": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    # With no names resolved and no proxy, a new profile's updates and telemetry go nowhere.
    "network.dns.disabled": True,
    "network.proxy.type": 0,
}


def find_firefox(setting: str | None = None) -> str:
    setting = setting or os.environ.get("WEBPTE_FIREFOX")
    for candidate in [setting] if setting else map(os.path.expandvars, _CANDIDATES):
        if found := shutil.which(candidate):
            return found
    problem = f"The browser {setting} is not an executable file" if setting else "Found no Firefox"
    raise Error(f"{problem}. Install Firefox, or set WEBPTE_FIREFOX to its executable.", "no-browser")


def _software_environment() -> dict[str, str]:
    """Firefox has no software adapter of its own. On Linux, Mesa's lavapipe is one."""
    if "VK_DRIVER_FILES" in os.environ:
        return {}
    drivers = sorted(Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json"))
    if not drivers:
        cure = "Install Mesa's Vulkan drivers (Debian: mesa-vulkan-drivers), or name its ICD file in VK_DRIVER_FILES"
        raise Error(f"Without a GPU, Firefox needs the lavapipe driver. {cure}.", "no-webgpu")
    return {"VK_DRIVER_FILES": os.pathsep.join(map(str, drivers))}


@dataclass
class Firefox(Launcher):
    _watchdog: asyncio.Task[asyncio.subprocess.Process] | None = None

    async def open(self, url: str) -> str:
        executable = find_firefox(self.executable)
        environment = os.environ | (_software_environment() if self.software else {})
        self.options = {"executable_path": executable, "args": self.flags}
        probe = await asyncio.create_subprocess_exec(executable, "--version", stdout=PIPE, stderr=DEVNULL)
        version = (await probe.communicate())[0].decode().strip().removeprefix("Mozilla ")

        profile = mkdtemp(prefix="webpte-firefox-")
        # The URL holds the server's token, so it stays off the command line, which other users can read.
        preferences = _PREFERENCES | {"browser.startup.homepage": url}
        lines = [f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in preferences.items()]
        Path(profile, "user.js").write_text("".join(lines))
        firefox = [executable, "--headless", "--no-remote", "--profile", profile, *self.flags]
        command = [sys.executable, "-I", watchdog.__file__, profile, *firefox]
        self._watchdog = asyncio.create_task(
            asyncio.create_subprocess_exec(
                *command, env=environment, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, start_new_session=True
            )
        )
        await asyncio.shield(self._watchdog)
        return version

    async def close(self) -> None:
        if self._watchdog:
            await (await self._watchdog).communicate(b"\n")
