"""A small process that clears away a local Ray once the driver has gone, however it went.

Ray's agents outlive a killed driver by a minute. Each of Ray's processes names the run's private folder on its command
line, which tells them from any other Ray on the machine.
"""

import os
import shutil
import sys
from contextlib import suppress

import psutil


def reap(folder: str) -> None:
    """End the processes that work inside a folder, and delete it."""
    found = []
    for process in psutil.process_iter(["cmdline"]):
        with suppress(psutil.Error):
            if any(folder + os.sep + "session_" in word for word in process.info["cmdline"] or ()):
                found += [process, *process.children(recursive=True)]
    for process in found:
        with suppress(psutil.Error):
            process.kill()
    psutil.wait_procs(found, timeout=0.2)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    sys.stdin.read()  # returns when the driver closes its end, or dies
    reap(sys.argv[1])
