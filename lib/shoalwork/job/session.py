"""What surrounds every job: its folder, its cluster, and the record of how it ended."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from distributed import performance_report

from shoalwork.engine.cluster import job_client
from shoalwork.engine.places import local_scratch, place_of, without_credentials
from shoalwork.engine.profiles import Local, Profile, profile_of
from shoalwork.engine.progress import Progress
from shoalwork.engine.threads import serial_blas
from shoalwork.engine.waiting import MORE_MEMORY, lost_scheduler
from shoalwork.errors import ClusterError, InputError, is_disk_full
from shoalwork.job.folder import Staging, refuse_overlap, staged
from shoalwork.job.lease import write_status
from shoalwork.job.preflight import check_workers
from shoalwork.job.requests import read_options
from shoalwork.job.settings import Common
from shoalwork.tables.inputs import Inputs
from shoalwork.tables.options import TableFormat


def sources_of(inputs: list[Any], options: Common, learnt: TableFormat | None = None) -> Inputs:
    if options.out is None:
        raise InputError("Say where the results go, with --out DIR.")
    return Inputs(inputs, read_options(options, learnt))


def cluster_profile(options: Common) -> Profile | None:
    return profile_of(options.cluster, Local(options.workers, options.threads_per_worker, options.memory_limit))


def checked_place(options: Common, sources: Inputs, protected: Sequence[Path] = ()) -> Path:
    refuse_overlap(out := place_of(str(options.out)), [*protected, *sources.places])
    return out


@contextmanager
def session(
    sources: Inputs,
    options: Common,
    progress: Progress,
    protected: Sequence[Path] = (),
    fingerprint: str | None = None,
    owner: str | None = None,
) -> Iterator[Staging]:
    """Staged work that has the same `fingerprint` is kept, to be resumed."""
    profile, out = cluster_profile(options), checked_place(options, sources, protected)
    try:
        with ExitStack() as stack:
            staging = stack.enter_context(staged(out, options.overwrite, progress, fingerprint, owner))
            stack.enter_context(serial_blas())
            with progress.stage("start"):
                client = stack.enter_context(
                    job_client(profile, progress, stack.enter_context(local_scratch(staging.scratch)))
                )
                if not isinstance(profile, Local) and (profile or not _is_on_this_machine(client)):
                    check_workers(client, sources, staging)
            progress.note(f"Dashboard: {client.dashboard_link}")
            stack.enter_context(_noticing_loss(client))
            if options.performance_report:
                stack.enter_context(_reporting_performance(options.performance_report, staging))
            yield staging
    except Exception as error:
        if not isinstance(error, InputError):
            record_failure(out, owner, error)
        raise


def record_failure(out: Path, owner: str | None, error: Exception) -> None:
    with suppress(OSError):
        out.mkdir(parents=True, exist_ok=True)
        write_status(out, state="failed", owner=owner, error=failure_message(error) or repr(error))


def failure_message(error: BaseException) -> str | None:
    """The cause and the remedy, for a failure that is not a fault in Shoalwork."""
    if isinstance(error, MemoryError):
        return f"Out of memory. {MORE_MEMORY}"
    if isinstance(error, OSError) and is_disk_full(error):
        return f"The disk is full ({error.strerror or error}). Free some space, or put --out on another disk."
    return without_credentials(str(error)) if isinstance(error, InputError | ClusterError | OSError) else None


def _is_on_this_machine(client: Any) -> bool:
    return type(client.cluster).__name__ == "LocalCluster"


@contextmanager
def _noticing_loss(client: Any) -> Iterator[None]:
    """Between passes, a client without a scheduler fails in many ways."""
    try:
        yield
    except Exception as error:
        if client.status != "running" and not isinstance(error, InputError):
            raise lost_scheduler() from None
        raise


@contextmanager
def _reporting_performance(wanted: bool | str, staging: Staging) -> Iterator[None]:
    target = place_of(wanted) if isinstance(wanted, str) else staging.result / "performance.html"
    if target.parent == staging.out:
        target = staging.result / target.name
    elif isinstance(wanted, str) and (not target.name.endswith(".html") or not target.parent.is_dir()):
        raise InputError(f"--performance-report takes an .html file in a folder that exists, not {wanted}.")
    with local_scratch(staging.scratch) as folder:
        with performance_report(folder / "report.html"):
            yield
        target.write_text((folder / "report.html").read_text("utf-8"), "utf-8")
