"""Every private or undocumented name of Dask's that Shoalwork uses. Each has a test, which fails if it moves."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import distributed
from distributed import Client, LocalCluster, Scheduler, Worker

from shoalwork.engine.threads import process_wide
from shoalwork.errors import ClusterError, one_line

LOOPBACK = "127.0.0.1"


@contextmanager
def _relying_on_dask() -> Iterator[None]:
    try:
        yield
    except (AttributeError, ImportError) as error:
        raise ClusterError(
            f"This Shoalwork does not work with Dask {distributed.__version__} ({one_line(error)}). "
            "Install a later Shoalwork, or an earlier Dask."
        ) from error


@contextmanager
def current_in_this_thread(client: Client) -> Iterator[None]:
    """`Client.as_current` without its change to Dask's configuration, which all threads share."""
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
    with ExitStack() as stack:
        with _relying_on_dask():
            for root in ("distributed", "bokeh"):
                stack.enter_context(distributed.utils.silence_logging_cmgr(logging.CRITICAL, root))
        yield


@process_wide
@contextmanager
def queues_named_after_loopback() -> Iterator[None]:
    """Dask names its in-process queues after this machine's address, and would probe an outside one to find that."""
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
    """The proxy route would relay requests for anyone who can open the dashboard."""

    def start_http_server(self, routes: list[Any], *arguments: Any, **options: Any) -> None:
        routes = [route for route in routes if route[1].__module__ != "distributed.http.proxy"]
        super().start_http_server(routes, *arguments, **options)  # type: ignore[no-untyped-call]


class LocalClusterWithoutProxy(LocalCluster):
    async def _start(self) -> None:
        with _relying_on_dask():
            self.scheduler_spec["cls"] = SchedulerWithoutProxy
        await super()._start()  # type: ignore[no-untyped-call]


class InProcessWorker(Worker):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        # Without a host it would serve HTTP on every interface; told a place by LocalCluster, it would load Bokeh.
        options["dashboard_address"] = f"{LOOPBACK}:0"
        super().__init__(*arguments, **options)
        # It must not pause on account of memory that is its caller's. It still spills what it holds.
        self.periodic_callbacks.pop("memory_monitor", None)


def meta_of(collection: Any) -> Any:
    """An empty chunk or partition, of the kind that a Dask array or frame holds."""
    with _relying_on_dask():
        return collection._meta


def made_up_rows_of(frame: Any) -> Any:
    """A pandas frame with the types of a Dask frame. Without rows, a column of objects would have no type."""
    with _relying_on_dask():
        return frame._meta_nonempty


def threads_of(worker: Worker) -> int:
    with _relying_on_dask():
        return int(worker.state.nthreads)


def is_leaving(worker: Worker) -> bool:
    with _relying_on_dask():
        return worker.status.name not in ("running", "paused")


def may_scale_up(client: Client) -> bool:
    """Whether the scheduler knows of a cluster object, other than ours, which could start workers on demand."""
    is_ours = isinstance(getattr(client.cluster, "scheduler", None), SchedulerWithoutProxy)
    return not is_ours and bool(client.get_metadata("cluster-manager-info", default=None))


class PassState(NamedTuple):
    done: int
    has_workers: bool
    is_held_up: bool
    """Whether only paused workers have work, which the others cannot take from them."""


def pass_state(client: Client, group: str, timeout: float) -> PassState:
    """How far the tasks of `group` are."""
    return PassState(*client.run_on_scheduler(_pass_state_on_scheduler, group, callback_timeout=timeout))


def _pass_state_on_scheduler(name: str, dask_scheduler: Any) -> tuple[int, bool, bool]:
    with _relying_on_dask():
        group, workers = dask_scheduler.task_groups.get(name), list(dask_scheduler.workers.values())
        done = sum(group.states[state] for state in ("memory", "released", "forgotten")) if group else 0
        busy = [worker for worker in workers if len(worker.processing) > len(worker.long_running)]
        return done, bool(workers), bool(workers) and all(worker.status.name == "paused" for worker in busy or workers)


def record_task_stream(scheduler: Scheduler) -> None:
    with _relying_on_dask():
        from distributed.diagnostics.task_stream import TaskStreamPlugin
    scheduler.add_plugin(TaskStreamPlugin(scheduler), idempotent=True)


def web_applications(scheduler: Scheduler) -> list[Any]:
    """The Tornado applications that the scheduler's HTTP server tries in turn."""
    with _relying_on_dask():
        applications: list[Any] = scheduler.http_application.applications
    return applications


def bokeh_dashboard(scheduler: Scheduler, extra_page: str) -> Any:
    """The application that Dask's `connect` makes, but with `own_page` in the menu."""
    with _relying_on_dask():
        from distributed.dashboard.core import BokehApplication
        from distributed.dashboard.scheduler import applications, template_variables

    variables = template_variables(scheduler)
    variables["pages"].insert(1, extra_page)
    return BokehApplication(applications, scheduler, "/", variables)
