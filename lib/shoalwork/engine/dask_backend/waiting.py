"""Waiting for a cluster's workers and for a pass on them, and saying why if it cannot finish."""

import logging
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any

from distributed import Client, KilledWorker, wait

from shoalwork.engine.dask_internals import PassState, current_in_this_thread, may_scale_up, pass_state
from shoalwork.engine.progress import current_progress
from shoalwork.errors import ClusterError, InputError

MORE_MEMORY = "Raise --memory-limit, or use fewer threads with --threads-per-worker."
_POLL_SECONDS = 0.3
_NOTE_SECONDS = 30
_PAUSED_SECONDS = 20
_NO_WORKERS_SECONDS = 120
_SCALING_UP_SECONDS = 1800
_SCHEDULER_SECONDS = 30

_log = logging.getLogger(__name__)


def gather(client: Client, futures: list[Any], group: str, blocks: int, n_rows: int) -> list[Any]:
    """`group` names the pass's tasks, of which there are `blocks`. The futures are released."""
    progress, held_up_since = current_progress(), None
    try:
        _log.info("Pass %s begins: %d blocks, %d rows", group, blocks, n_rows)
        progress.begin_pass(n_rows)
        while not any(future.status in ("error", "cancelled") for future in futures):
            if client.sync(_finish_soon, client, futures):
                break
            state = _ask(client, group)
            progress.advance(state.done, blocks)
            if not state.has_workers:
                wait_for_a_worker(client)
            held_up_since = (held_up_since or time.monotonic()) if state.is_held_up else None
            if held_up_since and time.monotonic() - held_up_since > _PAUSED_SECONDS:
                raise ClusterError(f"The workers have too little memory, and have stopped taking work. {MORE_MEMORY}")
        results = list(client.gather(futures))
    except KilledWorker as error:
        raise ClusterError(
            f"Workers kept dying on {error.task!s:.40}, most likely for lack of memory. {MORE_MEMORY}"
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
    """An adaptive cluster starts workers only for tasks, and keeps its last one while that holds a result."""
    if client.nthreads():
        yield
        return
    request = client.submit(bool, key=f"shoalwork-start-{uuid.uuid4().hex}")
    try:
        wait_for_a_worker(client)
        yield
    finally:
        request.release()


def wait_for_a_worker(client: Client) -> None:
    progress, began = current_progress(), time.monotonic()
    with noticing_loss(client):
        patience, noted = _SCALING_UP_SECONDS if may_scale_up(client) else _NO_WORKERS_SECONDS, began
        while not client.nthreads():
            progress.raise_if_stopped()
            if time.monotonic() - began > patience:
                raise ClusterError(
                    f"The cluster has had no workers for {patience / 60:.0f} minutes. "
                    "Start some, as with `dask worker`, and run the job again to resume it."
                )
            if time.monotonic() - noted > _NOTE_SECONDS:
                progress.note("Waiting for the cluster to get a worker.")
                noted = time.monotonic()
            time.sleep(_POLL_SECONDS)


@contextmanager
def noticing_loss(client: Client) -> Iterator[None]:
    """A client without a scheduler fails in many ways."""
    try:
        yield
    except InputError, ClusterError:
        raise
    except Exception as error:
        if client.status != "running":
            raise lost_scheduler() from error
        raise


def lost_scheduler() -> ClusterError:
    return ClusterError(
        "The connection to the Dask scheduler was lost. Once it is back, run the job again to resume it."
    )


async def _finish_soon(client: Client, futures: list[Any]) -> bool:
    # Raised in the caller's thread, a timeout would tie its frames, and so its kept blocks, into a reference cycle.
    try:
        with current_in_this_thread(client):  # which is where `wait` looks for it
            await wait(futures, timeout=_POLL_SECONDS)
    except TimeoutError:
        return False
    return True


def _ask(client: Client, group: str) -> PassState:
    try:
        with noticing_loss(client):
            return pass_state(client, group, _SCHEDULER_SECONDS)
    except OSError as error:
        raise lost_scheduler() from error
