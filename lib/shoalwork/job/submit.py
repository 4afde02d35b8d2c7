"""`submit`: the job's driver as one task on a running cluster."""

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
from shoalwork.job.config.parsing import absolute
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
        if read_status(out).get("owner") != submission:  # the job would take itself for replaced
            raise ClusterError(f"The job was not submitted, as its state could not be written to {out}. Try again.")
        paths = {"init": absolute(init)} if names_file(init := INIT.given(settings)) else {}
        settings = replace(settings, cluster=None, out=absolute(str(settings.out)), **paths)
        order = _Order(list(map(absolute, inputs)), settings, submission)
        fire_and_forget(client.submit(_host_driver, order, key=f"shoalwork-job-{submission}"))
        client.scheduler_info()  # a round trip, after which the scheduler surely has the job
    return f"Submitted. Follow it with: shoalwork status {out}"


class _Order:
    """Opaque to Dask, which would look for keys inside lists and dataclasses."""

    def __init__(self, inputs: list[Any], settings: Settings, submission: str) -> None:
        self.inputs, self.settings, self.submission = inputs, settings, submission


def _host_driver(order: _Order) -> None:
    """If this worker dies or is retired, Dask runs the task again elsewhere, and the job resumes there."""
    worker, progress = get_worker(), Progress()
    secede()
    # On a thread of its own, the driver cannot hold up a worker that is closing.
    driver = threading.Thread(target=_drive, args=(order, worker, progress), name="shoalwork-driver", daemon=True)
    driver.start()
    while driver.is_alive() and not is_leaving(worker):
        driver.join(_POLL_SECONDS)
    if driver.is_alive():
        progress.stop_reason = ClusterError("The job's worker was retired.")
        raise Reschedule
    gc.collect()  # an idle worker might not do so for hours


def _drive(order: _Order, worker: Worker, progress: Progress) -> None:
    out: Path | None = None
    progress.facts["submission"] = order.submission
    try:
        if read_status(out := as_path(str(order.settings.out))).get("owner") != order.submission:
            return  # it has ended already, or a later job has replaced it
        # `worker_client` would leave a client on the worker. The name selects the worker's TLS key.
        link = {"security": worker.security, "name": "worker", "direct_to_workers": True}
        client = Client(worker.scheduler.address, set_as_default=False, **link)
        with disconnecting(client), using_client(client), limited_threads(threads_of(worker)):
            run_job(order.inputs, order.settings, progress, order.submission)
    except AlreadyPublished:
        return
    except Exception as error:
        if out and not progress.stop_reason:
            record_failure(out, error)
