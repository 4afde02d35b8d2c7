"""Workers as SLURM jobs."""

import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from shoalwork.deploy.local_cluster import dashboard_address
from shoalwork.deploy.profiles import Slurm
from shoalwork.deploy.tls import throwaway_security
from shoalwork.engine.dask_internals import SchedulerWithoutProxy
from shoalwork.engine.interrupts import on_interrupt
from shoalwork.engine.progress import Progress
from shoalwork.errors import ClusterError, InputError, join_names, one_line

_POLL_SECONDS = 0.3
_FIRST_QUERY_SECONDS, _QUERY_SECONDS = 2.0, 30.0  # sites ask for few calls of squeue
_LOG_LINES = 3


@contextmanager
def slurm_cluster(profile: Slurm, progress: Progress) -> Iterator[Any]:
    """Submit the profile's SLURM jobs, and yield the cluster once its first worker has started."""
    with unscaled_cluster(profile) as cluster, on_interrupt(lambda: _cancel(cluster)):
        try:
            cluster.scale(jobs=profile.jobs)
            cluster.sync(_await_submission, cluster)  # else a refusal would only be logged
        except (OSError, RuntimeError) as error:
            raise ClusterError(f"SLURM did not take the workers' jobs: {' '.join(str(error).split())[-400:]}") from None
        _wait_for_a_worker(cluster, progress)
        yield cluster


@contextmanager
def unscaled_cluster(profile: Slurm) -> Iterator[Any]:
    """Yield a `SLURMCluster` with a TLS key of its own, which has submitted no jobs yet."""
    try:
        from dask_jobqueue import SLURMCluster
    except ImportError:
        raise InputError("A SLURM profile needs dask-jobqueue. Install Shoalwork with its slurm extra.") from None
    options: dict[str, Any] = {"job_name": "shoalwork"} | profile.options
    # Workers read the key from here, so it must be shared between the nodes, and private.
    key_folder = TemporaryDirectory(
        prefix=".shoalwork-", dir=Path(options.pop("shared_temp_directory", "~")).expanduser()
    )
    with key_folder, on_interrupt(key_folder.cleanup), ExitStack() as stack:
        options |= {"protocol": "tls://", "security": throwaway_security(Path(key_folder.name)), "silence_logs": None}
        with dashboard_address() as address:
            scheduler_options = options.pop("scheduler_options", {}) | {
                "dashboard": False,
                "dashboard_address": address,
            }
            try:
                cluster = SLURMCluster(
                    **options, scheduler_cls=SchedulerWithoutProxy, scheduler_options=scheduler_options
                )
            except (TypeError, ValueError) as error:
                raise InputError(f"The SLURM profile's options do not work: {one_line(error)}.") from None
        yield stack.enter_context(cluster)


async def _await_submission(cluster: Any) -> None:
    await cluster


def _wait_for_a_worker(cluster: Any, progress: Progress) -> None:
    pause, last_query_time = _FIRST_QUERY_SECONDS, time.monotonic()
    while not cluster.observed:
        progress.raise_if_stopped()
        time.sleep(_POLL_SECONDS)
        if time.monotonic() - last_query_time > pause:
            if _have_ended(_job_ids(cluster)):
                raise ClusterError(
                    f"The SLURM jobs ({join_names(_job_ids(cluster), 3)}) ended before a worker started. "
                    f"{_describe_log_tail(next(iter(cluster.workers.values())))}"
                )
            if pause == _QUERY_SECONDS:
                progress.note("Waiting for SLURM to start a worker; squeue shows where its job stands.")
            pause, last_query_time = min(2 * pause, _QUERY_SECONDS), time.monotonic()


def _have_ended(job_ids: list[str]) -> bool:
    """Return whether all of the jobs have left SLURM's queue, or False if SLURM does not answer."""
    command = ["squeue", "--noheader", "--format=%i", f"--jobs={','.join(job_ids)}"]
    queue = subprocess.run(command, capture_output=True, text=True, check=False)
    return "Invalid job id" in queue.stderr or (queue.returncode == 0 and not queue.stdout.strip())


def _describe_log_tail(job: Any) -> str:
    """Quote the end of a job's log, from dask-jobqueue's `log_directory` or else from where SLURM puts it."""
    pattern = f"*-{job.job_id}.err" if job.log_directory else f"slurm-{job.job_id}.out"
    for log in Path(job.log_directory or ".").resolve().glob(pattern):
        if lines := log.read_text("utf-8", errors="replace").strip().splitlines():
            return f"{log} ends: {' '.join(lines[-_LOG_LINES:])[-400:]}"
    return f"They left no log; `scontrol show job {job.job_id}` says why."


def _cancel(cluster: Any) -> None:
    subprocess.run(["scancel", *_job_ids(cluster)], timeout=2, check=False)


def _job_ids(cluster: Any) -> list[str]:
    return [job.job_id for job in cluster.workers.values() if job.job_id]
