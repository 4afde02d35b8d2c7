"""Every private or undocumented name of Dask's that Shoalwork uses. Each has a test, which fails if it moves."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import distributed
from distributed import Client, LocalCluster, Scheduler, Worker
from distributed.deploy import Cluster

from shoalwork.engine.threads import process_wide
from shoalwork.errors import ClusterError, one_line

LOOPBACK = "127.0.0.1"


@contextmanager
def _relying_on_dask() -> Iterator[None]:
    """Turn the failure to find a private name of Dask's into an error that blames the Dask version."""
    try:
        yield
    except (AttributeError, ImportError) as error:
        raise ClusterError(
            f"This Shoalwork does not work with Dask {distributed.__version__} ({one_line(error)}). "
            "Install a later Shoalwork, or an earlier Dask."
        ) from error


@contextmanager
def current_in_this_thread(client: Client) -> Iterator[None]:
    """Make `client` current like `Client.as_current`, but leave Dask's configuration, which all threads share."""
    with _relying_on_dask():
        variable = distributed.client._current_client
    token = variable.set(client)
    try:
        yield
    finally:
        variable.reset(token)


@process_wide
@contextmanager
def silenced_logs() -> Iterator[None]:
    """Silence the logs of `distributed` and Bokeh, below the critical level."""
    with ExitStack() as stack:
        with _relying_on_dask():
            for root in ("distributed", "bokeh"):
                stack.enter_context(distributed.utils.silence_logging_cmgr(logging.CRITICAL, root))
        yield


@process_wide
@contextmanager
def queues_named_after_loopback() -> Iterator[None]:
    """Have Dask use the loopback address in the names of its `inproc://` queues.

    It names them after this machine's address, and would probe an outside one to find that.
    """
    with _relying_on_dask():
        from distributed.comm.inproc import global_manager as manager

        previous_ip, listeners = manager._ip, manager.listeners
    manager._ip = previous_ip or LOOPBACK
    try:
        yield
    finally:
        if not listeners:  # or else a cluster that was started meanwhile goes by the name
            manager._ip = previous_ip


class SchedulerWithoutProxy(Scheduler):
    """A scheduler without the HTTP proxy route, which would relay requests for anyone who can open the dashboard."""

    def start_http_server(self, routes: list[Any], *arguments: Any, **options: Any) -> None:
        routes = [route for route in routes if route[1].__module__ != "distributed.http.proxy"]
        super().start_http_server(routes, *arguments, **options)  # type: ignore[no-untyped-call]


class JobCluster(LocalCluster):
    """A `LocalCluster` whose scheduler is a `SchedulerWithoutProxy`, and whose workers always restart."""

    async def _start(self) -> None:
        with _relying_on_dask():
            self.scheduler_spec["cls"] = SchedulerWithoutProxy
        await super()._start()  # type: ignore[no-untyped-call]

    def _update_worker_status(self, op: str, msg: Any) -> None:
        # SpecCluster closes a nanny for good if it has no worker 15 s after losing one, even in the midst of a restart.
        Cluster._update_worker_status(self, op, msg)


class InProcessWorker(Worker):
    """A worker that runs inside the caller's process, and so shares its memory."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        # Without an address it would serve HTTP on every interface; given one by LocalCluster, it would load Bokeh.
        options["dashboard_address"] = f"{LOOPBACK}:0"
        super().__init__(*arguments, **options)
        # It must not pause on account of memory that is its caller's. It still spills what it holds.
        self.periodic_callbacks.pop("memory_monitor", None)


def meta_of(collection: Any) -> Any:
    """Return an empty chunk or partition, of the kind that a Dask array or frame holds."""
    with _relying_on_dask():
        return collection._meta


def nonempty_meta_of(frame: Any) -> Any:
    """Return a pandas frame of dummy rows, with the columns and types of a Dask frame.

    Without rows, a column of objects would have no type.
    """
    with _relying_on_dask():
        return frame._meta_nonempty


def threads_of(worker: Worker) -> int:
    """Return the number of threads on which `worker` runs tasks."""
    with _relying_on_dask():
        return int(worker.state.nthreads)


def is_leaving(worker: Worker) -> bool:
    """Return whether `worker` is neither running nor paused, as when it is closing or being retired."""
    with _relying_on_dask():
        return worker.status.name not in ("running", "paused")


def may_scale_up(client: Client) -> bool:
    """Return whether the scheduler knows of a cluster manager, other than ours, that could start workers on demand."""
    is_ours = isinstance(getattr(client.cluster, "scheduler", None), SchedulerWithoutProxy)
    return not is_ours and bool(client.get_metadata("cluster-manager-info", default=None))


class PassState(NamedTuple):
    """The scheduler's view of a running pass."""

    done: int
    """The number of its per-block tasks that have finished."""
    has_workers: bool
    is_held_up: bool
    """Whether only paused workers have work, which the others cannot take from them."""


def pass_state(client: Client, group: str, timeout: float) -> PassState:
    """Ask the scheduler about the pass whose per-block tasks form the task group `group`."""
    return PassState(*client.run_on_scheduler(_pass_state_on_scheduler, group, callback_timeout=timeout))


def _pass_state_on_scheduler(name: str, dask_scheduler: Any) -> tuple[int, bool, bool]:
    with _relying_on_dask():
        group, workers = dask_scheduler.task_groups.get(name), list(dask_scheduler.workers.values())
        done = sum(group.states[state] for state in ("memory", "released", "forgotten")) if group else 0
        busy = [worker for worker in workers if len(worker.processing) > len(worker.long_running)]
        return done, bool(workers), bool(workers) and all(worker.status.name == "paused" for worker in busy or workers)


def record_task_stream(scheduler: Scheduler) -> None:
    """Start recording finished tasks for the dashboard's task stream."""
    with _relying_on_dask():
        from distributed.diagnostics.task_stream import TaskStreamPlugin
    scheduler.add_plugin(TaskStreamPlugin(scheduler), idempotent=True)


def web_applications(scheduler: Scheduler) -> list[Any]:
    """Return the live list of Tornado applications that the scheduler's HTTP server tries in turn."""
    with _relying_on_dask():
        applications: list[Any] = scheduler.http_application.applications
    return applications


def bokeh_dashboard(scheduler: Scheduler, extra_page: str) -> Any:
    """Build the dashboard application as Dask's `connect` does, but with `extra_page` in its menu."""
    with _relying_on_dask():
        from distributed.dashboard.core import BokehApplication
        from distributed.dashboard.scheduler import applications, template_variables

    variables = template_variables(scheduler)
    variables["pages"].insert(1, extra_page)
    return BokehApplication(applications, scheduler, "/", variables)
