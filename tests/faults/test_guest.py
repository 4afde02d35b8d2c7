"""On someone else's cluster, and in someone else's process, a job harms nothing."""

import copy
import gc
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster, get_task_stream
from numpy.testing import assert_array_equal

import shoalwork as sw
from shoalwork.engine.dask_backend import waiting
from shoalwork.engine.progress import Progress
from shoalwork.job.config.settings import Settings
from shoalwork.job.pipeline import run_job
from shoalwork.job.stages import label
from support import ROOT, blobs, command, labels, run, wait_for

_ON_LOOPBACK = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0", "processes": False}


def worker_that_reports(cluster, **packages):
    worker = cluster.add_worker()

    def pretend(dask_worker):
        report = dask_worker.handlers["versions"]

        def versions(*arguments, **options):
            true = report(*arguments, **options)
            return true | {"packages": true["packages"] | packages}

        def crash(*_arguments, **_options):
            os.abort()  # as bytecode from another Python would make it

        dask_worker.handlers |= {"versions": versions} | ({"run": crash} if "python" in packages else {})

    cluster.client.run(pretend, workers=[worker.address])
    return worker


def test_a_worker_on_another_python_is_sent_no_code(real_cluster, table, tmp_path):
    cluster = real_cluster(0)
    odd = worker_that_reports(cluster, python="3.9.18.final.0")
    for verb in ("run", "submit"):
        done = command(verb, table, "--out", tmp_path / "out", "--cluster", cluster.address)
        assert done.returncode == 2 and done.stderr.count("\n") == 1
        assert f"Worker {odd.address} has Python 3.9.18, but this machine has Python 3." in done.stderr
    with cluster.client.as_current(), pytest.raises(sw.InputError, match=r"Python 3\.9"):
        sw.KMeans(2).fit(da.ones((10, 2)))
    assert odd.poll() is None and not (tmp_path / "out").exists()


@pytest.mark.parametrize(("packages", "message"), [({"dask": "2024.1.0"}, "dask 2024"), ({"numba": None}, "no numba")])
def test_a_worker_with_other_libraries_is_named(real_cluster, table, packages, message):
    odd = worker_that_reports(cluster := real_cluster(0), **packages)
    with pytest.raises(sw.InputError, match=f"Worker {odd.address} has {message}"):
        run(table, cluster=cluster.address)


def test_a_worker_with_another_release_is_named(real_cluster, table, tmp_path):
    shutil.copytree(ROOT / "lib" / "shoalwork", tmp_path / "other" / "shoalwork")
    (tmp_path / "other" / "shoalwork" / "errors.py").write_text("raise ImportError('too old')")
    cluster = real_cluster(1)
    odd = cluster.add_worker(env=os.environ | {"PYTHONPATH": str(tmp_path / "other")})
    with pytest.raises(sw.InputError, match=f"Worker {odd.address} has no working Shoalwork"):
        run(table, cluster=cluster.address)


@pytest.fixture
def no_garbage_collection():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


@pytest.mark.usefixtures("no_garbage_collection")
@pytest.mark.parametrize("work", ["kmeans", "dbscan", "failure", "estimator"])
def test_nothing_stays_on_the_callers_workers(client, monkeypatch, work):
    rows, before = blobs(200_000, 12)[0], set(client.who_has())
    monkeypatch.setattr(waiting, "_POLL_SECONDS", 0.001)  # as in a pass that is slow
    if work == "estimator":
        sw.KMeans(4).fit(da.from_array(rows, (50_000, 12)))
    elif work == "failure":
        monkeypatch.setattr(label, "label", lambda *_, **__: 1 / 0)
        with pytest.raises(ZeroDivisionError) as kept_traceback:  # noqa: F841, as a notebook keeps it
            run(rows, clusters=4)
    else:
        run(rows, algorithm=work, components=2, **{"eps": 0.01} if work == "dbscan" else {})
    wait_for(lambda: set(client.who_has()) <= before, 5)


def test_jobs_on_several_threads_finish_and_change_no_setting(tmp_path):
    rows, seen, together = blobs(5000)[0], [], threading.Barrier(3)

    def settings():
        return copy.deepcopy(dask.config.config), dict(os.environ)

    class Watching(Progress):
        def begin_pass(self, rows):
            if self.stage_name == "read":
                together.wait(60)
            seen.append(settings()[0])

    def job(clusters):
        options = Settings(out=str(tmp_path / str(clusters)), clusters=clusters, no_report=True)
        return run_job([rows], options, Watching()).summary["n_clusters"]

    before = settings()
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(job, range(2, 8))) == list(range(2, 8))
    assert settings() == before and all(config == before[0] for config in seen)
    assert da.ones(3).sum().compute() == 3


def test_a_job_runs_on_its_cluster_whatever_scheduler_is_configured(tmp_path):
    with dask.config.set(scheduler="synchronous"):
        result = run(blobs(500)[0], clusters=2, performance_report=True)
    assert "cluster" in (result.path / "performance.html").read_text("utf-8")


@pytest.mark.parametrize("by_address", [False, True])
def test_an_adaptive_cluster_scales_up_from_no_workers(table, undisturbed, by_address):
    with LocalCluster(n_workers=0, threads_per_worker=1, **_ON_LOOPBACK) as cluster:
        cluster.adapt(minimum=0, maximum=2, interval="100ms")
        with Client(cluster, set_as_default=False) as client, client.as_current():
            result = run(table, clusters=9, cluster=cluster.scheduler_address if by_address else None)
            assert_array_equal(labels(result), undisturbed)
            wait_for(lambda: not client.nthreads(), 20)


def test_a_cluster_that_gets_no_worker_is_given_up(real_cluster, table, monkeypatch):
    monkeypatch.setattr(waiting, "_NO_WORKERS_SECONDS", 1)
    with pytest.raises(sw.ClusterError, match="no workers"):
        run(table, cluster=real_cluster(0).address)


@pytest.mark.parametrize("around", ["job", "fit", "array"])
def test_the_callers_annotations_are_honoured(client, around):
    def array():
        return da.random.default_rng().normal(size=(80_000, 4), chunks=(10_000, 4)) + 1

    chosen = sorted(client.nthreads())[-1]
    with get_task_stream(client) as stream:
        with dask.annotate(workers=[chosen], priority=1):
            rows = array()
            if around == "job":
                run(blobs(600_000)[0], clusters=3)
            elif around == "fit":
                sw.KMeans(3).fit(rows)
        if around == "array":
            sw.KMeans(3).fit(rows)
    tasks = [task for task in stream.data if around != "array" or "shoalwork" not in str(task["key"])]
    assert len(tasks) >= 8 and {task["worker"] for task in tasks} == {chosen}


def test_one_thread_for_each_worker_starts_no_other(tmp_path):
    np.save(tmp_path / "rows.npy", blobs(300_000, 8, groups=20)[0])
    script = """if True:
        import threading, shoalwork as sw
        sw.run("rows.npy", clusters=20, workers=1, threads_per_worker=1, quiet=True)
        print([thread.name for thread in threading.enumerate() if thread.name.startswith("shoalwork")])
    """
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "[]\n", done.stderr
