"""The cluster that a job runs on: one started for it, or one that is already there."""

import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import dask
import psutil
from distributed import Client, LocalCluster, Security, Worker
from distributed.comm import inproc
from distributed.system import MEMORY_LIMIT

from shoalwork.engine.dashboard import serve_on_first_visit
from shoalwork.engine.graph import current_client
from shoalwork.engine.interrupts import on_interrupt
from shoalwork.engine.places import without_credentials
from shoalwork.engine.profiles import Existing, Local, Profile, Slurm
from shoalwork.engine.progress import Progress
from shoalwork.engine.threads import core_count
from shoalwork.errors import ClusterError, InputError

_LOOPBACK = "127.0.0.1"
_CONFIG = {
    # Without the proxy route, which would relay requests for anyone who can open the dashboard.
    "distributed.scheduler.http.routes": [
        "distributed.http.scheduler.info",
        "distributed.http.scheduler.json",
        "distributed.http.health",
        "distributed.http.statics",
    ],
    "distributed.worker.http.routes": ["distributed.http.health"],
}
# A worker inside this process would pause on account of memory that is not its own. It still spills what it holds.
_IN_PROCESS_CONFIG = {f"distributed.worker.memory.{action}": False for action in ("spill", "pause")}
_SCHEDULER = {"dashboard": False, "dashboard_address": f"{_LOOPBACK}:8787"}
_WAIT_SECONDS = 30


@contextmanager
def job_client(profile: Profile | None, progress: Progress, scratch: Path | None = None) -> Iterator[Client]:
    """Make a client current: the profile's or, without one, the caller's own or that of a new cluster."""
    with ExitStack() as stack:
        if isinstance(profile, Existing):
            client = _connect(profile)
            stack.callback(_disconnect, client)
        elif profile is None and (existing := current_client()):
            client = existing
        else:
            cluster = stack.enter_context(_new_cluster(profile or Local(), scratch))
            serve_on_first_visit(cluster.scheduler, progress)
            client = stack.enter_context(Client(cluster, set_as_default=False))
        stack.enter_context(client.as_current())
        if isinstance(profile, Existing | Slurm):
            _wait_for_a_worker(client, progress, queued=isinstance(profile, Slurm))
        yield client


def _connect(profile: Existing) -> Client:
    files = {"tls_ca_file": profile.ca_file, "tls_client_cert": profile.cert, "tls_client_key": profile.key}
    try:
        security = Security(require_encryption=True, **files) if profile.ca_file else None
        return Client(profile.address, security=security, set_as_default=False, timeout=10)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        message = f"Cannot reach a Dask scheduler at {profile.address}: {error}. Check --cluster and its TLS files."
        raise InputError(without_credentials(message)) from None


def _disconnect(client: Client) -> None:
    with suppress(OSError):  # a scheduler that is gone cannot say goodbye
        client.close(timeout=5)


def _wait_for_a_worker(client: Client, progress: Progress, queued: bool) -> None:
    while True:
        try:
            client.wait_for_workers(1, timeout=_WAIT_SECONDS)
            return
        except TimeoutError:
            if not queued:
                raise ClusterError("The cluster has no workers. Start some with `dask worker`.") from None
            progress.note("Waiting for SLURM to start a worker; squeue shows where its job stands.")


@contextmanager
def _new_cluster(profile: Local | Slurm, scratch: Path | None) -> Iterator[Any]:
    config = _CONFIG | ({"temporary-directory": str(scratch)} if scratch else {})
    with dask.config.set(config), _environment_restored(), ExitStack() as stack:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Port 8787 is already in use")
            if isinstance(profile, Local):
                cluster = stack.enter_context(_local_cluster(profile))
            else:
                from shoalwork.engine.slurm import slurm_cluster

                cluster = stack.enter_context(slurm_cluster(profile, _SCHEDULER))
        yield cluster


@contextmanager
def _local_cluster(profile: Local) -> Iterator[LocalCluster]:
    # Kernels release the GIL, so one worker's threads use every core, share blocks and start soonest.
    threads, limit = profile.threads_per_worker, profile.memory_limit
    workers = profile.workers or (max(1, core_count() // threads) if threads else 1)
    in_process = workers == 1 and limit is None
    with (
        dask.config.set(_IN_PROCESS_CONFIG if in_process else {}),
        on_interrupt(_kill_children),
        LocalCluster(
            n_workers=workers,
            threads_per_worker=threads or max(1, core_count() // workers),
            processes=not in_process,
            memory_limit=limit or (min(psutil.virtual_memory().available, MEMORY_LIMIT) if in_process else "auto"),
            dashboard_address=_SCHEDULER["dashboard_address"],
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
            **_private_link(in_process),
        ) as cluster,
    ):
        yield cluster


def _private_link(in_process: bool) -> dict[str, Any]:
    """How the parts of a LocalCluster talk, so that no other program can: by queues, or else by TLS."""
    # Dask names its queues after this machine's address, and would probe an outside one to find that.
    if in_process and inproc.global_manager._ip in (None, _LOOPBACK):
        inproc.global_manager._ip = _LOOPBACK
        return {"protocol": "inproc", "worker_class": _LoopbackWorker}
    from shoalwork.engine.keys import throwaway_security

    return {"protocol": "tls", "host": _LOOPBACK, "security": throwaway_security()}


class _LoopbackWorker(Worker):
    """A worker without a host serves HTTP on every interface; told a place by LocalCluster, it would load Bokeh."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        options["dashboard_address"] = f"{_LOOPBACK}:0"
        super().__init__(*arguments, **options)


def _kill_children() -> None:
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            child.kill()


@contextmanager
def _environment_restored() -> Iterator[None]:
    # Starting worker processes sets thread limits here, which would slow whatever the caller runs next.
    names = [*dask.config.get("distributed.nanny.pre-spawn-environ"), "PYTHONHASHSEED", "__DASK_PARENT_PID"]
    before = {name: os.environ.get(name) for name in names}
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
