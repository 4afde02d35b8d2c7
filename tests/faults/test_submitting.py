import time

import pytest
from numpy.testing import assert_array_equal

import shoalwork as sw
from shoalwork.engine.progress import Progress
from shoalwork.job.config.settings import Settings
from shoalwork.job.runtime import lease
from shoalwork.job.runtime.status_file import read_status
from shoalwork.job.submit import submit_job
from support import blobs, command, labels, wait_for, write


def has_finished(out):
    return (out / "summary.json").exists() and not read_status(out)


def test_a_submitted_job_outlives_its_command_and_its_worker(real_cluster, table, undisturbed, tmp_path):
    cluster, out = real_cluster(2), tmp_path / "out"
    (tmp_path / "job.toml").write_text(f'input = "{table}"\nout = "out"\nclusters = 9')
    done = command("submit", "job.toml", "--cluster", cluster.address, cwd=tmp_path)
    assert done.returncode == 0 and not (out / "summary.json").exists(), done.stderr
    wait_for(lambda: any(out.glob(".shoalwork-staging/*/scratch/scale.json")))
    (host,) = [
        address
        for address, keys in cluster.client.processing().items()
        if any("shoalwork-job" in str(key) for key in keys)
    ]
    next(worker for worker in cluster.workers if worker.address == host).kill()
    wait_for(lambda: has_finished(out))
    assert_array_equal(labels(out), undisturbed)
    assert sw.load(out).summary["resumed_after"] and command("status", out).stdout.startswith("finished")

    assert (
        command(
            "submit", table, "--out", out, "--overwrite", "--columns", "xx0", "--cluster", cluster.address
        ).returncode
        == 0
    )
    wait_for(lambda: read_status(out).get("state") == "failed")
    assert "Did you mean 'x0'? An earlier result is still there." in command("status", out).stdout
    assert "Traceback" in command("status", out, "--verbose").stdout


@pytest.mark.parametrize("how", ["retired", "SIGTERM"])
def test_a_job_resumes_when_its_worker_leaves_in_a_long_driver_step(real_cluster, table, undisturbed, tmp_path, how):
    cluster, out, begun = real_cluster(1), tmp_path / "out", tmp_path / "begun"

    def slow_down():
        from shoalwork.job.stages import cluster

        cluster.fit_model = lambda *_: (begun.touch(), time.sleep(600))

    cluster.client.run(slow_down)
    assert command("submit", table, "--out", out, "-k", 9, "--cluster", cluster.address).returncode == 0
    wait_for(begun.exists)
    cluster.add_worker()
    leaving = cluster.workers[0]
    cluster.client.retire_workers([leaving.address], close_workers=True) if how == "retired" else leaving.terminate()
    leaving.wait(25)  # Kubernetes allows 30 s
    wait_for(lambda: has_finished(out))
    assert sw.load(out).summary["resumed_after"] == "reduce"
    assert_array_equal(labels(out), undisturbed)


def test_a_finished_job_leaves_nothing_on_the_cluster(tls_cluster, table, tmp_path):
    cluster, profile = tls_cluster

    def on_worker(dask_worker):
        import gc

        import dask

        gc.disable()
        return len(dask_worker.data), dask.config.get("scheduler", None)

    def state():
        there = cluster.client.run_on_scheduler(lambda dask_scheduler: [*dask_scheduler.clients, *dask_scheduler.tasks])
        return sorted(there), cluster.client.run(on_worker)

    before = state()
    assert command("submit", table, "--out", tmp_path / "out", "-k", 9, "--cluster", profile).returncode == 0
    wait_for(lambda: has_finished(tmp_path / "out"))
    wait_for(lambda: state() == before, 10)


@pytest.mark.parametrize("verb", ["submit", "run"])
def test_a_waiting_job_is_replaced_only_on_request(real_cluster, tmp_path, verb):
    cluster, out, go = real_cluster(1), tmp_path / "out", tmp_path / "go"
    table = write(tmp_path / "a.parquet", blobs(500)[0])

    def keep_busy():
        while not go.exists():
            time.sleep(0.05)

    busy = cluster.client.submit(keep_busy)
    assert command("submit", table, "--out", out, "-k", 3, "--no-report", "--cluster", cluster.address).returncode == 0
    second = [verb, table, "--out", out, "-k", 5, "--no-report", *["--cluster", cluster.address] * (verb == "submit")]
    refused = command(*second)
    assert refused.returncode == 2 and "A submitted job is waiting" in refused.stderr
    assert read_status(out)["state"] == "submitted"
    assert command(*second, "--overwrite").returncode == 0
    go.touch()
    busy.result()
    wait_for(lambda: not any("shoalwork-job" in str(keys) for keys in cluster.client.processing().values()))
    assert has_finished(out) and sw.load(out).summary["n_clusters"] == 5


def test_a_submission_that_cannot_be_recorded_says_so(client, tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "write_status", lambda *_, **__: None)
    settings = Settings(out=str(tmp_path / "out"), cluster=client.scheduler.address)
    with pytest.raises(sw.ClusterError, match="was not submitted"):
        submit_job([str(write(tmp_path / "a.parquet", blobs(50)[0]))], settings, Progress())
