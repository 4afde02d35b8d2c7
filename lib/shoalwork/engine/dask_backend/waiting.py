"""Waiting for a cluster's workers and for a pass on them, and saying why if it cannot finish."""

import logging
import time
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any

from dask.utils import key_split
from distributed import Client, KilledWorker, wait
from distributed.comm import CommClosedError

from shoalwork.engine.dask_internals import PassState, current_in_this_thread, may_scale_up, pass_state
from shoalwork.engine.progress import current_progress
from shoalwork.errors import ClusterError, InputError

MORE_MEMORY_ADVICE = "Raise --memory-limit, or use fewer threads with --threads-per-worker."
_POLL_SECONDS = 0.3
_NOTE_INTERVAL_SECONDS = 30
_MAX_PAUSED_SECONDS = 20
_NO_WORKERS_SECONDS = 120
_SCALING_UP_SECONDS = 1800
_SCHEDULER_TIMEOUT_SECONDS = 30

_log = logging.getLogger(__name__)


def gather(client: Client, futures: list[Any], group: str, n_blocks: int, n_rows: int) -> list[Any]:
    """Wait for a pass's futures while reporting progress, then release them and return their results.

    Parameters
    ----------
    group : str
        The Dask task group of the pass's per-block tasks, by which progress is measured.
    n_blocks, n_rows : int
        The number of those tasks, and of the rows that they cover.

    Raises
    ------
    ClusterError
        If the workers keep dying, stay paused or stay away, or if the scheduler is lost.
    """
    progress, stalled_since = current_progress(), None
    try:
        _log.info("Pass %s begins: %d blocks, %d rows", group, n_blocks, n_rows)
        progress.begin_pass(n_rows)
        while not _any_failed(futures):
            if client.sync(_wait_briefly, client, futures):
                break
            state = _fetch_pass_state(client, group)
            progress.advance(state.done, n_blocks)
            if not state.has_workers:
                wait_for_a_worker(client, futures)
            stalled_since = (stalled_since or time.monotonic()) if state.is_held_up else None
            if stalled_since and time.monotonic() - stalled_since > _MAX_PAUSED_SECONDS:
                raise ClusterError(
                    f"The workers have too little memory, and have stopped taking work. {MORE_MEMORY_ADVICE}"
                )
        results = list(client.gather(futures))
    except KilledWorker as error:
        name = key_split(error.task)
        raise ClusterError(
            f"Workers kept dying on {name!r} tasks, most likely for lack of memory. {MORE_MEMORY_ADVICE}"
        ) from error
    except CancelledError as error:
        raise lost_scheduler() from error
    finally:
        for future in futures:
            future.release()
    progress.end_pass()
    return results


@contextmanager
def with_a_worker(client: Client) -> Iterator[None]:
    """Run the body once the cluster has a worker, asking for one with a dummy task if it has none.

    An adaptive cluster starts workers only for tasks, and keeps its last one while that holds a result.
    """
    if client.nthreads():
        yield
        return
    request = client.submit(bool, key=f"shoalwork-start-{uuid.uuid4().hex}")
    try:
        wait_for_a_worker(client)
        yield
    finally:
        request.release()


def wait_for_a_worker(client: Client, futures: Sequence[Any] = ()) -> None:
    """Block until the cluster has a worker or one of `futures` fails, or else raise `ClusterError`.

    A cluster that may scale up is given longer.
    """
    progress, start_time = current_progress(), time.monotonic()
    with detecting_lost_scheduler(client):
        timeout, last_note_time = _SCALING_UP_SECONDS if may_scale_up(client) else _NO_WORKERS_SECONDS, start_time
        while not (client.nthreads() or _any_failed(futures)):
            progress.raise_if_stopped()
            if time.monotonic() - start_time > timeout:
                raise ClusterError(
                    f"The cluster has had no workers for {timeout / 60:.0f} minutes. "
                    "Start some, as with `dask worker`, and run the job again to resume it."
                )
            if time.monotonic() - last_note_time > _NOTE_INTERVAL_SECONDS:
                progress.note("Waiting for the cluster to get a worker.")
                last_note_time = time.monotonic()
            time.sleep(_POLL_SECONDS)


@contextmanager
def detecting_lost_scheduler(client: Client) -> Iterator[None]:
    """Raise `ClusterError` if the body fails and the client has lost its scheduler, which shows in many ways."""
    try:
        yield
    except InputError, ClusterError:
        raise
    except Exception as error:
        if client.status != "running":
            raise lost_scheduler() from error
        raise


def lost_scheduler() -> ClusterError:
    """Return the error to raise when the connection to the scheduler is lost."""
    return ClusterError(
        "The connection to the Dask scheduler was lost. Once it is back, run the job again to resume it."
    )


def _any_failed(futures: Sequence[Any]) -> bool:
    return any(future.status in ("error", "cancelled") for future in futures)


async def _wait_briefly(client: Client, futures: list[Any]) -> bool:
    """Return whether all `futures` finish within one polling interval."""
    # Raised in the caller's thread, a timeout would tie its frames and their persisted blocks into a reference cycle.
    try:
        with current_in_this_thread(client):  # which is where `wait` looks for it
            await wait(futures, timeout=_POLL_SECONDS)
    except TimeoutError:
        return False
    return True


def _fetch_pass_state(client: Client, group: str) -> PassState:
    try:
        with detecting_lost_scheduler(client):
            with suppress(CommClosedError):  # one connection can break while the scheduler lives
                return pass_state(client, group, _SCHEDULER_TIMEOUT_SECONDS)
            return pass_state(client, group, _SCHEDULER_TIMEOUT_SECONDS)
    except OSError as error:
        raise lost_scheduler() from error
