"""Compiling on a worker's spare cores, the first time that it runs a job. Numba compiles on one thread in a process."""

import atexit
import subprocess
import sys
import threading
from contextlib import suppress

from distributed import Worker

from shoalwork.engine.dask_backend.client import current_client
from shoalwork.engine.dask_internals import threads_of
from shoalwork.engine.threads import core_count
from shoalwork.kernels.disk_cache import is_first_to_claim

_MAX_PROCESSES = 4


def precompile_on_workers(dtype: str) -> None:
    """Start `kernels.precompile` where the cache is new, and do not wait for it. The job works without it too."""
    if client := current_client():
        client.run(_start_processes, dtype, on_error="ignore")


def _start_processes(dtype: str, dask_worker: Worker) -> None:
    n_processes = min(threads_of(dask_worker) - 1, core_count() - 1, _MAX_PROCESSES)
    if n_processes and is_first_to_claim(f"precompile-{dtype}"):
        for index in range(n_processes):
            threading.Thread(target=_run, args=(dtype, str(index), str(n_processes)), daemon=True).start()


def _run(*arguments: str) -> None:
    command = [sys.executable, "-P", "-m", "shoalwork.kernels.precompile", *arguments]
    with suppress(OSError):
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        atexit.register(process.kill)
        process.wait()
