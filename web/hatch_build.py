"""Puts the built runtime and pages into the wheel, so that only a build from source needs Node."""

import shutil
import subprocess
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class WebBuildHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":  # served straight from web/dist
            return
        npm = shutil.which("npm")
        if npm is None:
            raise RuntimeError("Building webpte from source needs Node.js 20 or later, and npm is not on PATH.")
        if not Path(self.root, "node_modules").is_dir():
            subprocess.run([npm, "ci", "--no-audit", "--no-fund"], cwd=self.root, check=True)
        subprocess.run([npm, "run", "build"], cwd=self.root, check=True)
        build_data["force_include"]["web/dist"] = "webpte/server/static"
        for table in ("table.py", "test_ops.py"):  # the op cases, which the demo runs in a visitor's browser
            build_data["force_include"][f"e2e/{table}"] = f"webpte/demo/tables/{table}"
