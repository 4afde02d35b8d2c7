"""`submit`: the job's driver as one task on a running cluster."""

import uuid
from typing import Any

from distributed import fire_and_forget, worker_client
from msgspec.structs import replace

from shoalwork.engine.cluster import job_client
from shoalwork.engine.places import place_of
from shoalwork.engine.profiles import Existing
from shoalwork.engine.progress import Progress
from shoalwork.errors import InputError
from shoalwork.job.folder import SUMMARY, staged
from shoalwork.job.lease import read_status, write_status
from shoalwork.job.options import absolute, names_file
from shoalwork.job.preflight import check_workers
from shoalwork.job.result import Result
from shoalwork.job.rules import resolved
from shoalwork.job.running import run_job
from shoalwork.job.session import checked_place, cluster_profile, record_failure, sources_of
from shoalwork.job.settings import Settings


def submit_job(inputs: list[str], settings: Settings, progress: Progress) -> str:
    profile, sources, _ = cluster_profile(settings), sources_of(inputs, settings), resolved(settings)
    if not isinstance(profile, Existing):
        raise InputError(
            "submit needs a cluster that outlives this command. Give --cluster an address, or its profile."
        )
    out, owner = checked_place(settings, sources), uuid.uuid4().hex
    with job_client(profile, progress) as client:
        with staged(out, settings.overwrite, progress, publishes=False) as staging:
            check_workers(client, sources, staging)
        out.mkdir(parents=True, exist_ok=True)
        write_status(out, state="submitted", owner=owner)
        init = absolute(settings.init) if names_file(settings.init) else settings.init
        settings = replace(settings, cluster=None, out=absolute(str(settings.out)), init=init)
        job = client.submit(_drive, _Order(list(map(absolute, inputs)), settings, owner), key=f"shoalwork-job-{owner}")
        fire_and_forget(job)
        client.scheduler_info()  # a round trip, after which the scheduler surely has the job
    return f"Submitted. Follow it with: shoalwork status {out}"


class _Order:
    """Opaque to Dask, which would look for keys inside lists and dataclasses."""

    def __init__(self, inputs: list[Any], settings: Settings, owner: str) -> None:
        self.inputs, self.settings, self.owner = inputs, settings, owner


def _drive(order: _Order) -> None:
    """If this worker dies, Dask runs the task again elsewhere, and the job resumes from its staging folder."""
    out, progress = place_of(str(order.settings.out)), Progress()
    progress.facts["submission"] = order.owner
    if (out / SUMMARY).exists() and Result(out).summary.get("submission") == order.owner:
        return
    try:
        with worker_client() as client, client.as_current():
            run_job(order.inputs, order.settings, progress, order.owner)
    except Exception as error:
        if read_status(out).get("owner", order.owner) == order.owner:
            record_failure(out, order.owner, error)
