"""`python watchdog.py FOLDER COMMAND...` runs a command until it is told to stop, and then removes the folder.

A byte on its standard input tells it, and so does the end of that input, however the process that held it died.
"""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from typing import Any


def kill_group(process: "subprocess.Popen[Any]") -> None:
    """Kills a process that has a session of its own, and whatever it has started."""
    with suppress(ProcessLookupError):
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)


if __name__ == "__main__":
    folder, *command = sys.argv[1:]
    try:
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True) as process:
            sys.stdin.buffer.read(1)
            kill_group(process)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
