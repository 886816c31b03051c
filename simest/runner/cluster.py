"""Starting a Ray on this machine alone, or attaching to a cluster."""

import logging
import os
import secrets
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import ray
import ray._private.node
from ray._private import ray_constants
from ray._private.utils import get_num_cpus
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from simest.errors import StoreError, StudyError
from simest.runner import reaper
from simest.store.folder import Folder
from simest.store.lease import claim_path

MAX_TEMP_PATH = 24  # a socket's path has at most 103 bytes, and Ray adds 68 to that of our folder
PROBE_SECONDS = 60


@contextmanager
def connect(address: str | None) -> Iterator[bool]:
    """Hold a connection to Ray, and yield whether that Ray is this run's own. A caller's connection is left open."""
    if ray.is_initialized():
        yield False
        return
    address = address or os.environ.get("RAY_ADDRESS") or "local"
    with ExitStack() as stack:
        # Under `uv run`, Ray would otherwise upload the current folder and start workers in a copy without packages.
        stack.enter_context(mock.patch.object(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False))
        try:
            (_start_here if address == "local" else _attach)(stack, address)
        except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
            remedy = "Try workers=0." if address == "local" else "Check the head's HOST:PORT and RAY_AUTH_TOKEN."
            raise StudyError(f"Ray at address={address} cannot be used: {error}. {remedy}") from None
        yield address == "local"


def local_cpus() -> int:
    """Return the CPUs that this process may use, within its affinity and its container's quota."""
    return max(min(os.process_cpu_count() or 1, int(get_num_cpus(override_docker_cpu_warning=True))), 1)


def _init(stack: ExitStack, address: str, **options: Any) -> None:
    stack.callback(ray.shutdown)
    ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False, **options)


def _attach(stack: ExitStack, address: str) -> None:
    if address != "auto":  # Ray itself retries a wrong address for minutes
        host, _, port = address.rpartition(":")
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    _init(stack, address)


def _start_here(stack: ExitStack, address: str) -> None:
    """Start a Ray on loopback, behind a token and in a private folder."""
    base = os.environ.get("RAY_TMPDIR") or tempfile.gettempdir()
    folder = tempfile.mkdtemp(prefix="ray", dir="/tmp" if len(base) > MAX_TEMP_PATH and os.name == "posix" else base)
    command = [sys.executable, "-P", reaper.__file__, folder]
    watcher = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True)
    stack.callback(watcher.communicate)
    environment = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, this keeps every server on loopback
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "disabled",
        "RAY_worker_niceness": "0",  # at Ray's 15, a busy machine would leave the actors almost no CPU
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }
    tokens = AuthenticationTokenLoader.instance()
    stack.callback(tokens.reset_cache)
    stack.enter_context(mock.patch.dict(os.environ, environment))
    tokens.reset_cache()
    stack.enter_context(mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))
    # The API server starts even without a dashboard, and asks three clouds' metadata services where it is.
    # The monitors cost CPU and memory, and serve only an autoscaler and the logs.
    node: Any = ray._private.node.Node
    for name in ("start_api_server", "start_monitor", "start_log_monitor"):
        stack.enter_context(mock.patch.object(node, name, return_value=None))
    kill = node.kill_all_processes  # would wait a second for each server, though the reaper clears up after them
    stack.enter_context(mock.patch.object(node, "kill_all_processes", lambda own, **_: kill(own, check_alive=False)))
    _init(stack, address, num_gpus=0, include_dashboard=False, object_store_memory=200 * 2**20, _temp_dir=folder)


def check_visible(folder: Folder, token: str) -> None:
    """Raise unless this machine sees the claim that the driver has written to the output."""
    if not folder.exists(claim_path(token)):
        raise StoreError(
            f"{folder} is not shared with the workers: {socket.gethostname()} does not see what the driver wrote "
            "there. Give out= a folder that every node mounts at the same path, or an s3:// address."
        )


def check_shared(folder: Folder, token: str) -> None:
    """Raise unless every node that has CPUs sees the output. One that joins later checks before its first batch."""
    if folder.local and "/runtime_resources/working_dir_files/" in folder.root:
        raise StoreError(
            f"{folder} is inside the job's temporary copy of its working folder, which Ray deletes. "
            "Give out= an absolute path on a shared file system, or an s3:// address."
        )
    probe = ray.remote(num_cpus=0, max_retries=0)(check_visible)
    probes = [
        probe.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)).remote(
            folder, token
        )
        for node in ray.nodes()
        if node["Alive"] and node["Resources"].get("CPU")
    ]
    for answer in ray.wait(probes, num_returns=len(probes), timeout=PROBE_SECONDS)[0] if probes else ():
        try:
            ray.get(answer)
        except StoreError as error:
            raise getattr(error, "cause", error) from None
        except ray.exceptions.RayError:
            continue  # a node that has just left, or one whose workers will report the fault
