"""A small process that clears away a local Ray once the driver has gone, however it went.

Ray's agents outlive a killed driver by a minute. The run's private folder tells its processes from those of any other
Ray: servers name it on their command lines, and agents and workers, which rename themselves, keep their logs in it.
"""

import os
import shutil
import sys
from contextlib import suppress

import psutil


def reap(folder: str) -> None:
    """End the Ray processes that work inside a folder, and delete it."""
    session, found = os.path.join(folder, "session_"), []
    for process in psutil.process_iter(["cmdline"]):
        with suppress(psutil.Error):
            words = process.info["cmdline"] or [""]
            if words[0].startswith("ray::"):
                words = [file.path for file in process.open_files()]
            elif not any(f"{os.sep}ray{os.sep}" in word for word in words[:3]):
                continue
            if any(session in word for word in words):
                found += [process, *process.children(recursive=True)]
    for process in found:
        with suppress(psutil.Error):
            process.kill()
    psutil.wait_procs(found, timeout=0.2)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    sys.stdin.read()  # returns when the driver closes its end, or dies
    reap(sys.argv[1])
