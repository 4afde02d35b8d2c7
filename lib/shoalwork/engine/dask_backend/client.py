"""The Dask client that passes run on, and which of its workers they may use."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Protocol
from weakref import WeakSet

import dask
from dask.base import get_scheduler
from distributed import Client

from shoalwork.engine.dask_internals import current_in_this_thread


class Releasable(Protocol):
    """Something that holds memory on the workers until it is released, as a future does."""

    def release(self) -> None: ...


_job: ContextVar[tuple[Client, WeakSet[Releasable]] | None] = ContextVar("job", default=None)


@contextmanager
def using_client(client: Client) -> Iterator[None]:
    """Run this thread's passes on `client`, and afterwards free what they left on its workers."""
    persisted: WeakSet[Releasable] = WeakSet()
    token = _job.set((client, persisted))
    try:
        with current_in_this_thread(client):
            yield
    finally:
        _job.reset(token)
        for results in list(persisted):
            results.release()


def release_with_job(results: Releasable) -> None:
    """Have `results` released when the enclosing `using_client` ends, if there is one.

    Garbage collection is not enough: a traceback that a notebook keeps would keep `results` too.
    """
    if job := _job.get():
        job[1].add(results)


def current_client() -> Client | None:
    """Return the client set by `using_client`, else the one that Dask would compute on, else None."""
    if job := _job.get():
        return job[0]
    owner = getattr(get_scheduler(), "__self__", None)
    return owner if isinstance(owner, Client) else None


def usable_workers(client: Client) -> dict[str, dict[str, Any]]:
    """Return the scheduler's information on each worker that the caller's `dask.annotate` allows, by address."""
    workers, annotations = client.scheduler_info(n_workers=-1)["workers"], dask.get_annotations()
    if annotations.get("allow_other_workers"):
        return dict(workers)
    allowed, resources = (
        None if callable(value := annotations.get(name)) else value for name in ("workers", "resources")
    )
    return {
        address: worker
        for address, worker in workers.items()
        if not allowed or {address, address.partition("://")[2], worker["name"], worker["host"]} & set(allowed)
        if all(worker["resources"].get(name, 0) >= amount for name, amount in (resources or {}).items())
    }
