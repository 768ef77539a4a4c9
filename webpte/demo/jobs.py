"""Makes an asset in a process of its own, which gives its memory back and can be stopped."""

import os
import re
import subprocess
import sys
import threading
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from webpte.demo.assets import ASSETS, FAILURE, STAGE
from webpte.watchdog import kill_group

_PERCENTAGE = re.compile(r"(\d+)%\|")  # as progress bars print it


class Job:
    """`folder` appears whole or not at all."""

    def __init__(self, name: str, folder: Path) -> None:
        self._name = name
        self._folder = folder
        self._state = "absent"
        self._message = ASSETS[name].offer
        self._fraction: float | None = None
        self._process: subprocess.Popen[str] | None = None

    def status(self) -> dict[str, Any]:
        if self._folder.is_dir():
            return {"state": "ready", "files": sorted(os.listdir(self._folder))}
        return {"state": self._state, "message": self._message, "fraction": self._fraction}

    def start(self) -> None:
        if self._state == "working" or self._folder.is_dir():
            return
        self._state, self._message, self._fraction = "working", "Starting", None
        try:
            with ExitStack() as cleanup:
                self._folder.parent.mkdir(parents=True, exist_ok=True)
                partial = Path(cleanup.enter_context(TemporaryDirectory(prefix=".", dir=self._folder.parent)), "asset")
                partial.mkdir()
                process = subprocess.Popen(
                    [sys.executable, "-P", "-m", "webpte.demo.assets", self._name, partial],
                    # It imports what this process would. The Hub's client shows progress even with no terminal.
                    env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "TQDM_POSITION": "-1"},
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    text=True,
                    errors="replace",
                    start_new_session=True,
                )
                cleanup.enter_context(process)
                self._watcher = threading.Thread(target=self._watch, args=[process, partial, cleanup.pop_all()])
        except OSError as error:
            self._state, self._message = "failed", f"{error}. Choose another folder with `webpte demo --cache`."
            return
        self._process = process
        self._watcher.start()

    def stop(self) -> None:
        if self._process:
            if self._process.returncode is None:
                kill_group(self._process)
            self._watcher.join()

    def _watch(self, process: "subprocess.Popen[str]", partial: Path, cleanup: ExitStack) -> None:
        reason = "The process ended early."
        with cleanup:
            for line in map(str.strip, process.stdout or ()):
                if line.startswith(STAGE):
                    self._message, self._fraction = line.removeprefix(STAGE), None
                elif percentage := _PERCENTAGE.search(line):
                    self._fraction = int(percentage[1]) / 100
                elif line.startswith(FAILURE) or re.match(r"[\w.]+Error\b", line):
                    reason = line.removeprefix(FAILURE)
            try:
                if process.wait() == 0:
                    partial.rename(self._folder)
                    self._state = "absent"  # which it is again if someone deletes the folder
                    return
            except OSError as error:  # unless another demo has just made it
                reason = str(error)
        self._state, self._message = "failed", f"{self._message} failed: {reason}\n{ASSETS[self._name].cure}"
