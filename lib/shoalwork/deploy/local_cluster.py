"""A cluster on this machine, for one job."""

import logging
import os
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import dask
import psutil
from distributed import LocalCluster
from distributed.system import MEMORY_LIMIT

from shoalwork.deploy.profiles import Local
from shoalwork.engine import dask_internals
from shoalwork.engine.dask_internals import LOOPBACK
from shoalwork.engine.interrupts import on_interrupt
from shoalwork.engine.threads import core_count, limited_threads, process_wide

_DASHBOARD_PORT = 8787
_port_lock = threading.Lock()


@contextmanager
def local_cluster(profile: Local, scratch: Path | None) -> Iterator[LocalCluster]:
    """Start a `LocalCluster` for `profile`, and close it after the body.

    A single worker without a memory limit runs inside this process. Otherwise workers are processes that talk over TLS.
    """
    # Kernels release the GIL, so one worker's threads use every core, share blocks and start soonest.
    n_threads, memory_limit = profile.threads_per_worker, profile.memory_limit
    n_workers = profile.workers or (max(1, core_count() // n_threads) if n_threads else 1)
    in_process, directory_options = (
        n_workers == 1 and memory_limit is None,
        {"local_directory": str(scratch) if scratch else None},
    )
    with ExitStack() as stack:
        stack.enter_context(on_interrupt(_kill_children))
        stack.enter_context(limited_threads(n_workers * n_threads if n_threads else None))
        comm_options = stack.enter_context(_inproc_options() if in_process else _tls_options())
        with dashboard_address() as address:
            cluster = dask_internals.JobCluster(  # type: ignore[no-untyped-call]
                n_workers=n_workers,
                threads_per_worker=n_threads or max(1, core_count() // n_workers),
                processes=not in_process,
                memory_limit=memory_limit
                or (min(psutil.virtual_memory().available, MEMORY_LIMIT) if in_process else "auto"),
                dashboard_address=address,
                scheduler_kwargs={"dashboard": False} | directory_options,
                silence_logs=logging.CRITICAL,
                **comm_options | directory_options,
            )
        yield stack.enter_context(cluster)


@contextmanager
def dashboard_address() -> Iterator[str]:
    """Yield a loopback address with Dask's usual port or, if that is taken, with port 0, which avoids Dask's warning.

    The body should bind the address: other threads wait for it to end before they choose theirs.
    """
    with _port_lock:
        try:
            socket.create_server((LOOPBACK, port := _DASHBOARD_PORT)).close()
        except OSError:
            port = 0
        yield f"{LOOPBACK}:{port}"


@contextmanager
def _inproc_options() -> Iterator[dict[str, Any]]:
    """Yield `LocalCluster` options for talking through in-process queues, which no other program can reach."""
    with dask_internals.queues_named_after_loopback():
        yield {"protocol": "inproc", "worker_class": dask_internals.InProcessWorker}


@contextmanager
def _tls_options() -> Iterator[dict[str, Any]]:
    """Yield `LocalCluster` options for talking over TLS on the loopback interface."""
    from shoalwork.deploy.tls import throwaway_security

    with _environment_restored():
        yield {"protocol": "tls", "host": LOOPBACK, "security": throwaway_security()}


def _kill_children() -> None:
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            child.kill()


@process_wide
@contextmanager
def _environment_restored() -> Iterator[None]:
    # Starting worker processes sets thread limits here, which would slow whatever the caller runs next.
    names = [*dask.config.get("distributed.nanny.pre-spawn-environ"), "PYTHONHASHSEED"]
    names += ["__DASK_PARENT_PID", "DASK_PARENT"]  # by Dask's version
    previous = {name: os.environ.get(name) for name in names}
    try:
        yield
    finally:
        for name, value in previous.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
