"""The `submit` command, which runs a job's driver as one task on a running cluster."""

import gc
import threading
import uuid
from pathlib import Path
from typing import Any

from distributed import Client, Reschedule, Worker, fire_and_forget, get_worker, secede
from msgspec.structs import replace

from shoalwork.deploy.cluster import disconnecting, job_client
from shoalwork.deploy.profiles import Existing
from shoalwork.engine.dask_backend.client import using_client
from shoalwork.engine.dask_internals import is_leaving, threads_of
from shoalwork.engine.filesystem import as_path
from shoalwork.engine.progress import Progress
from shoalwork.engine.threads import limited_threads
from shoalwork.errors import ClusterError, InputError
from shoalwork.job.config.parsing import absolute_path
from shoalwork.job.config.resolution import resolve_settings
from shoalwork.job.config.settings import Settings
from shoalwork.job.methods.kmeans import INIT, names_file
from shoalwork.job.pipeline import run_job
from shoalwork.job.runtime.failures import record_failure
from shoalwork.job.runtime.folder import AlreadyPublished, staged
from shoalwork.job.runtime.preflight import check_workers
from shoalwork.job.runtime.session import checked_out_path, cluster_profile, sources_of
from shoalwork.job.runtime.status_file import read_status

_POLL_SECONDS = 0.2


def submit_job(inputs: list[str], settings: Settings, progress: Progress) -> str:
    """Check the job, hand it to the cluster without waiting for it, and return a message for the user."""
    profile, sources, _ = cluster_profile(settings), sources_of(inputs, settings), resolve_settings(settings)
    if not isinstance(profile, Existing):
        raise InputError(
            "submit needs a cluster that outlives this command. Give --cluster an address, or its profile."
        )
    out, submission = checked_out_path(settings, sources), uuid.uuid4().hex
    with progress.stage("start"), job_client(profile, progress) as client:
        with staged(out, settings.overwrite, progress, publishes=False) as staging:
            check_workers(client, sources, staging)
            staging.lease.last_status = {"state": "submitted", "owner": submission}
        if read_status(out).get("owner") != submission:  # the driver would think that it had been replaced
            raise ClusterError(f"The job was not submitted, as its state could not be written to {out}. Try again.")
        paths = {"init": absolute_path(init)} if names_file(init := INIT.given(settings)) else {}
        paths |= {"from_": absolute_path(settings.from_)} if settings.from_ else {}
        settings = replace(settings, cluster=None, out=absolute_path(str(settings.out)), **paths)
        request = _JobRequest(list(map(absolute_path, inputs)), settings, submission)
        fire_and_forget(client.submit(_host_driver, request, key=f"shoalwork-job-{submission}"))
        client.scheduler_info()  # a round trip, after which the scheduler surely has the job
    return f"Submitted. Follow it with: shoalwork status {out}"


class _JobRequest:
    """The arguments of a submitted job, in a class that Dask does not search for keys as it does dataclasses."""

    def __init__(self, inputs: list[Any], settings: Settings, submission: str) -> None:
        self.inputs, self.settings, self.submission = inputs, settings, submission


def _host_driver(request: _JobRequest) -> None:
    """Run the job's driver on this worker, and wait for it.

    This is the submitted task. If the worker dies or is retired, Dask runs it again elsewhere, and the job resumes.
    """
    worker, progress = get_worker(), Progress()
    secede()
    # On a thread of its own, the driver cannot hold up a worker that is closing.
    driver = threading.Thread(
        target=_run_driver, args=(request, worker, progress), name="shoalwork-driver", daemon=True
    )
    driver.start()
    while driver.is_alive() and not is_leaving(worker):
        driver.join(_POLL_SECONDS)
    if driver.is_alive():
        progress.stop_reason = ClusterError("The job's worker was retired.")
        raise Reschedule
    gc.collect()  # an idle worker might not do so for hours


def _run_driver(request: _JobRequest, worker: Worker, progress: Progress) -> None:
    """Run the job with a client of the worker's scheduler, and record any failure for `status`."""
    out: Path | None = None
    progress.facts["submission"] = request.submission
    try:
        if read_status(out := as_path(str(request.settings.out))).get("owner") != request.submission:
            return  # it has ended already, or a later job has replaced it
        # `worker_client` would leave a client on the worker. The name selects the worker's TLS key.
        client_options = {"security": worker.security, "name": "worker", "direct_to_workers": True}
        client = Client(worker.scheduler.address, set_as_default=False, **client_options)
        with disconnecting(client), using_client(client), limited_threads(threads_of(worker)):
            run_job(request.inputs, request.settings, progress, request.submission)
    except AlreadyPublished:
        return
    except Exception as error:
        if out and not progress.stop_reason:
            record_failure(out, error)
