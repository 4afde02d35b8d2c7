"""Each test fails if a private name of Dask's moves, or stops doing what Shoalwork relies on."""

import ast
import logging
import time
import urllib.error
import urllib.request

import dask.array
import dask.dataframe
import distributed
import psutil
import pytest
from distributed import get_client, wait

import shoalwork as sw
from shoalwork.deploy.cluster import job_client
from shoalwork.deploy.profiles import Local
from shoalwork.engine import dask_internals
from shoalwork.engine.progress import Progress
from support import ROOT, blobs, run, wait_for


def test_a_client_is_current_without_a_setting(_shared_client):
    with dask_internals.current_in_this_thread(_shared_client):
        assert get_client() is _shared_client and dask.config.get("scheduler", None) is None


def test_logs_are_silenced_and_restored():
    (handler,) = [
        candidate for candidate in logging.getLogger("distributed").handlers if type(candidate) is logging.StreamHandler
    ]
    before = handler.level
    with dask_internals.silenced_logs():
        assert handler.level == logging.CRITICAL
    assert handler.level == before


def test_our_cluster_has_no_proxy_and_its_worker_never_pauses():
    with job_client(Local(1, 3), Progress()) as ours:
        (worker,) = ours.cluster.workers.values()
        assert dask_internals.threads_of(worker) == 3 and not dask_internals.may_scale_up(ours)
        assert not dask_internals.is_leaving(worker)
        monitors = [
            callback for callback in worker.periodic_callbacks.values() if "memory_monitor" in repr(callback.callback)
        ]
        assert hasattr(worker.memory_manager, "memory_monitor") and not monitors
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        root = ours.dashboard_link.removesuffix("/status")
        assert direct.open(f"{root}/health").read() == b"ok"
        with pytest.raises(urllib.error.HTTPError, match="404"):
            direct.open(f"{root}/proxy/{ours.cluster.scheduler.http_server.port}/127.0.0.1/health")
    assert dask_internals.is_leaving(worker)


def test_a_worker_that_is_slow_to_restart_is_not_given_up():
    impatient = dask.config.set({"distributed.deploy.lost-worker-timeout": "1ms"})
    with impatient, job_client(Local(1, 1, "2GB"), Progress()) as ours:
        (nanny,) = ours.cluster.workers.values()
        psutil.Process(first := nanny.pid).kill()
        wait_for(lambda: nanny.pid not in (first, None) and ours.nthreads())
        assert list(ours.cluster.workers.values()) == [nanny]
        assert ours.submit(abs, -1).result(timeout=60) == 1


def test_a_cluster_object_makes_itself_known(client):
    wait_for(lambda: dask_internals.may_scale_up(client), 5)


def test_the_state_of_a_pass(client):
    def state():
        return dask_internals.pass_state(client, "nap", 10)

    futures = [client.submit(time.sleep, 0.01, key=("nap", index)) for index in range(3)]
    wait(futures)
    assert state() == (3, True, False)
    for status in (distributed.Status.paused, distributed.Status.running):
        client.run(lambda dask_worker, status=status: setattr(dask_worker, "status", status))
        wait_for(lambda status=status: state().is_held_up == (status == distributed.Status.paused), 5)


def test_the_kind_of_a_chunk_is_known_without_computing():
    assert dask_internals.meta_of(dask.array.zeros((4, 2), dtype="f4")).dtype == "f4"


def test_a_frame_has_rows_of_its_types_without_computing():
    rows = dask_internals.nonempty_meta_of(dask.dataframe.from_dict({"a": [1.5]}, npartitions=1))
    assert len(rows) > 0
    assert rows.dtypes.to_dict() == {"a": "float64"}


def test_a_name_that_has_moved_gets_a_true_message(monkeypatch):
    monkeypatch.delattr(distributed.utils, "silence_logging_cmgr")
    with pytest.raises(sw.ClusterError, match=r"does not work with Dask .*silence_logging_cmgr"):
        run(blobs(50)[0])


def test_no_other_module_reaches_into_another_librarys_private_names():
    paths = sorted((ROOT / "lib" / "shoalwork").rglob("*.py"))
    nodes = {path: list(ast.walk(ast.parse(path.read_text("utf-8")))) for path in paths}
    everything = [node for file_nodes in nodes.values() for node in file_nodes]
    ours = {node.name for node in everything if isinstance(node, ast.FunctionDef)}
    ours |= {"_replace", "_exit", "_strip_protocol", "_info"}  # documented by Python and by fsspec
    found = {
        f"{path.name}: {node.attr}"
        for path, file_nodes in nodes.items()
        if path.name not in ("dask_internals.py", "numba_internals.py")
        for node in file_nodes
        if isinstance(node, ast.Attribute) and node.attr[0] == "_" != node.attr[-1] and node.attr not in ours
        if not (isinstance(node.value, ast.Name) and node.value.id in ("self", "cls"))
    }
    assert not found
