"""What surrounds every job: its folder, its cluster, and the record of how it ended."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from distributed import performance_report

from shoalwork.deploy.cluster import job_client
from shoalwork.deploy.profiles import Local, Profile, profile_of
from shoalwork.engine.dask_backend.compatibility import is_on_this_machine
from shoalwork.engine.filesystem import as_path, local_scratch
from shoalwork.engine.progress import Progress
from shoalwork.engine.threads import serial_blas
from shoalwork.errors import InputError
from shoalwork.job.config.requests import read_options
from shoalwork.job.config.settings import Common
from shoalwork.job.runtime.failures import record_failure
from shoalwork.job.runtime.folder import Staging, refuse_overlap, staged
from shoalwork.job.runtime.preflight import check_workers
from shoalwork.tables.options import TableFormat
from shoalwork.tables.sources.inputs import Inputs


def sources_of(inputs: list[Any], options: Common, saved_format: TableFormat | None = None) -> Inputs:
    """Check that `--out` is given, and return the job's inputs. `saved_format` is the one that a model remembers."""
    if options.out is None:
        raise InputError("Say where the results go, with --out DIR.")
    return Inputs(inputs, read_options(options, saved_format))


def cluster_profile(options: Common) -> Profile | None:
    """Return the cluster profile that `options` ask for, or None if they ask for none."""
    return profile_of(options.cluster, Local(options.workers, options.threads_per_worker, options.memory_limit))


def checked_out_path(options: Common, sources: Inputs, protected: Sequence[Path] = ()) -> Path:
    """Return the path of `--out`, after checking that it overlaps neither the inputs nor the `protected` paths."""
    refuse_overlap(out := as_path(str(options.out)), [*protected, *sources.locations])
    return out


@contextmanager
def session(
    sources: Inputs,
    options: Common,
    progress: Progress,
    protected: Sequence[Path] = (),
    fingerprint: str | None = None,
    submission: str | None = None,
) -> Iterator[Staging]:
    """Run the body as a job: with a leased result folder, a current Dask client and single-threaded BLAS.

    What the body writes to `result` in the yielded `Staging` is published if it succeeds. A failure is recorded for
    `status`, unless it is an `InputError` or the job was submitted, in which case its driver records it.

    Parameters
    ----------
    protected : sequence of Path
        What the job reads besides `sources`, such as a model, which `--out` must not overlap.
    fingerprint, submission : str, optional
        See `staged`. Staged work that has the same `fingerprint` is kept, to be resumed.
    """
    profile, out = cluster_profile(options), checked_out_path(options, sources, protected)
    try:
        with ExitStack() as stack:
            staging = stack.enter_context(staged(out, options.overwrite, progress, fingerprint, submission))
            stack.enter_context(serial_blas())
            with progress.stage("start"):
                client = stack.enter_context(
                    job_client(profile, progress, stack.enter_context(local_scratch(staging.scratch)))
                )
                if not is_on_this_machine(client):
                    check_workers(client, sources, staging)
            progress.note(f"Dashboard: {client.dashboard_link}")
            if options.performance_report:
                stack.enter_context(_reporting_performance(options.performance_report, staging))
            yield staging
    except Exception as error:
        if not (submission or isinstance(error, InputError)):
            record_failure(out, error)
        raise


@contextmanager
def _reporting_performance(report_option: bool | str, staging: Staging) -> Iterator[None]:
    """Write Dask's performance report on the body, to the path given or else into the result."""
    target = as_path(report_option) if isinstance(report_option, str) else staging.result / "performance.html"
    if target.parent == staging.out:
        target = staging.result / target.name
    elif isinstance(report_option, str) and (not target.name.endswith(".html") or not target.parent.is_dir()):
        raise InputError(f"--performance-report takes an .html file in a folder that exists, not {report_option}.")
    with local_scratch(staging.scratch) as folder:
        with performance_report(folder / "report.html"):
            yield
        target.write_text((folder / "report.html").read_text("utf-8"), "utf-8")
