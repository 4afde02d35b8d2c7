import os
import shutil
import sys
from subprocess import PIPE

import msgspec
import numpy as np
import pytest
from distributed import Security
from numpy.testing import assert_array_equal

import shoalwork as sw
from shoalwork.engine import graph, profiles
from shoalwork.engine.keys import throwaway_security
from shoalwork.engine.profiles import Slurm
from shoalwork.engine.progress import Progress
from shoalwork.engine.slurm import unscaled_cluster
from shoalwork.job.running import run_job
from shoalwork.job.settings import Settings
from shoalwork.job.status_file import read_status
from support import ROOT, blobs, command, labels, read_until, run, wait_for, write_parts


class Saboteur(Progress):
    """Replaces a worker by a new one as the first pass of each stage begins."""

    def __init__(self, cluster):
        super().__init__()
        self.cluster, self.hit = cluster, set()

    def begin_pass(self, rows):
        if self.stage_name not in self.hit:
            self.hit.add(self.stage_name)
            self.cluster.workers.pop(0).kill()
            self.cluster.add_worker()


@pytest.mark.parametrize("options", [{"clusters": 9}, {"algorithm": "dbscan", "eps": 0.02, "components": 2}], ids=str)
def test_workers_die_and_join_in_every_stage(real_cluster, table, tmp_path, options):
    cluster = real_cluster(2)
    settings = Settings(out=str(tmp_path / "out"), cluster=cluster.address, no_report=True, **options)
    result = run_job([str(table)], settings, saboteur := Saboteur(cluster))
    assert saboteur.hit == {"read", "reduce", "cluster", "label"}
    assert_array_equal(labels(result), labels(run(table, **options)))


def test_a_tls_profile_reaches_a_cluster_and_leaves_it_as_it_was(real_cluster, table, undisturbed, tmp_path):
    keys = throwaway_security()
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    cert.write_text(keys.tls_ca_file)
    key.write_text(keys.tls_client_key)
    security = Security(
        require_encryption=True, tls_ca_file=str(cert), tls_client_cert=str(cert), tls_client_key=str(key)
    )
    cluster = real_cluster(
        1, tls=["--protocol", "tls", "--tls-ca-file", cert, "--tls-cert", cert, "--tls-key", key], security=security
    )
    profile = (
        f'kind = "scheduler"\naddress = "{cluster.address}"\nca_file = "cert.pem"\ncert = "cert.pem"\nkey = "key.pem"'
    )
    (tmp_path / "there.toml").write_text(profile)

    def state():
        plugins = cluster.client.run_on_scheduler(lambda dask_scheduler: sorted(dask_scheduler.plugins))
        return plugins, cluster.client.run(lambda dask_worker: (sorted(dask_worker.plugins), len(dask_worker.data)))

    before = state()
    assert_array_equal(labels(run(table, clusters=9, cluster=tmp_path / "there.toml")), undisturbed)
    wait_for(lambda: state() == before, 10)
    spans = cluster.client.run_on_scheduler(
        lambda dask_scheduler: list(dask_scheduler.extensions["spans"].spans_search_by_name)
    )
    assert {("read",), ("cluster",), ("label",)} <= set(spans)


def test_a_worker_with_another_release_is_named(real_cluster, table, tmp_path):
    shutil.copytree(ROOT / "lib" / "shoalwork", tmp_path / "other" / "shoalwork")
    (tmp_path / "other" / "shoalwork" / "errors.py").write_text("raise ImportError('too old')")
    cluster = real_cluster(1)
    odd = cluster.add_worker(env=os.environ | {"PYTHONPATH": str(tmp_path / "other")})
    with pytest.raises(sw.InputError, match=f"Worker {odd.address} has no working Shoalwork"):
        run(table, cluster=cluster.address)


def test_a_scheduler_that_vanishes(real_cluster, start, table, tmp_path):
    cluster = real_cluster(1)
    driver = start(
        "shoalwork",
        "run",
        table,
        "--out",
        tmp_path / "out",
        "-k",
        9,
        "--n-init",
        999,
        "--cluster",
        cluster.address,
        stderr=PIPE,
    )
    read_until(driver, "PCA keeps")
    cluster.client.close()
    cluster.scheduler.kill()
    assert driver.wait(60) == 1
    (message,) = [line for line in driver.stderr if "done in" not in line]
    assert "connection to the Dask scheduler was lost" in message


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
    wait_for(lambda: (out / "summary.json").exists() and not read_status(out))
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


@pytest.mark.parametrize(
    "options",
    [
        {"clusters": 5},
        {"algorithm": "minibatch", "clusters": 5},
        {"algorithm": "dbscan"},
        {"algorithm": "agglomerative", "clusters": 5},
    ],
    ids=str,
)
def test_reading_again_gives_the_labels_that_keeping_does(client, tmp_path, monkeypatch, options):
    table = write_parts(tmp_path / "in", blobs(300_000, 4, spread=3)[0], 4)
    kept = labels(run(table, components=2, **options))
    monkeypatch.setattr(graph, "_room_in", lambda _: 0)
    assert_array_equal(labels(run(table, components=2, **options)), kept)


def test_too_little_memory_gets_one_message(tmp_path):
    table = write_parts(tmp_path / "in", np.random.default_rng(0).random((7000, 6000), np.float32), 2)
    done = command("run", table, "--out", tmp_path / "out", "--workers", 1, "--memory-limit", "500MB", "--quiet")
    assert done.returncode == 1 and done.stderr.count("\n") == 1 and "--memory-limit" in done.stderr


def test_the_shipped_profiles(tmp_path):
    for name in ("ca.pem", "client.pem", "client.key"):
        (tmp_path / name).touch()
    paths = [shutil.copy(path, tmp_path) for path in sorted((ROOT / "cluster_config").iterdir())]
    desktop, scheduler, slurm, this_machine = (profiles.profile_of(path, profiles.Local()) for path in paths)
    assert msgspec.structs.astuple(desktop) == (2, 4, "6GB") and this_machine == profiles.Local()
    on_loopback = {"scheduler_options": {"host": "127.0.0.1"}}
    assert scheduler.key == str(tmp_path / "client.key")
    with unscaled_cluster(Slurm(0, slurm.options | on_loopback | {"shared_temp_directory": tmp_path})) as cluster:
        script = cluster.job_script()
        assert next(tmp_path.glob(".shoalwork-*")).stat().st_mode & 0o077 == 0
    assert not list(tmp_path.glob(".shoalwork-*"))
    assert all(part in script for part in ("#SBATCH --cpus-per-task=16", "--tls-key", "--nthreads 16", sys.executable))


@pytest.mark.skipif(
    not os.environ.get("SHOALWORK_TEST_SLURM"), reason="SHOALWORK_TEST_SLURM holds no further options for a real SLURM"
)
def test_on_slurm(table, undisturbed, tmp_path):
    (tmp_path / "slurm.toml").write_text(
        'kind = "slurm"\njobs = 2\n[options]\ncores = 1\nmemory = "2GB"\nwalltime = "00:05:00"\n'
        + os.environ["SHOALWORK_TEST_SLURM"]
    )
    assert_array_equal(labels(run(table, clusters=9, cluster=tmp_path / "slurm.toml")), undisturbed)


def test_the_clustering_page_is_live(browser, start, table, tmp_path):
    words = "-k", 200, "--init", "random", "--tol", 0, "--n-init", 99
    driver = start("shoalwork", "run", table, "--out", tmp_path / "out", *words, stderr=PIPE)
    page = browser.new_page()
    page.goto(read_until(driver, "Dashboard").split()[-1])
    page.click("a[href$='clustering']")

    def points():
        return (page.get_attribute("#curve", "points") or "").count(",")

    seen = wait_for(points)
    wait_for(lambda: points() > seen)
    assert page.inner_text("#stage") == "cluster" and int(page.inner_text("#rate").replace(",", "")) > 0
