"""What a failed job says, and what it leaves in its folder."""

import traceback
from contextlib import suppress
from pathlib import Path

from shoalwork.engine.dask_backend.waiting import MORE_MEMORY_ADVICE
from shoalwork.errors import ClusterError, InputError, is_disk_full, without_credentials
from shoalwork.job.runtime.lease import LeaseLost, claimed
from shoalwork.job.runtime.logs import describe_installation


def failure_message(error: BaseException) -> str | None:
    """Return the cause of `error` and its remedy, for the user, or None if it looks like a bug in Shoalwork."""
    if isinstance(error, MemoryError):
        return f"Out of memory. {MORE_MEMORY_ADVICE}"
    if isinstance(error, OSError) and is_disk_full(error):
        return f"The disk is full ({error.strerror or error}). Free some space, or put --out on another disk."
    return without_credentials(str(error)) if isinstance(error, InputError | ClusterError | OSError) else None


def record_failure(out: Path, error: Exception) -> None:
    """Write the failure to the status file for `status` to show, unless another job has taken over the folder."""
    if isinstance(error, LeaseLost):
        return
    details = f"{describe_installation()}\n{''.join(traceback.format_exception(error))}"
    with suppress(InputError, ClusterError, OSError), claimed(out) as lease:
        lease.last_status = {"state": "failed", "error": failure_message(error) or repr(error), "details": details}
