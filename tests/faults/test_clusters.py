import shutil
import sys
from subprocess import PIPE

import msgspec
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from shoalwork.deploy import profiles
from shoalwork.deploy.profiles import Slurm
from shoalwork.deploy.slurm import unscaled_cluster
from shoalwork.engine.dask_backend import blocks
from shoalwork.engine.progress import Progress
from shoalwork.job.config.settings import Settings
from shoalwork.job.pipeline import run_job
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


def test_a_tls_profile_reaches_a_cluster_and_leaves_it_as_it_was(tls_cluster, table, undisturbed):
    cluster, profile = tls_cluster

    def state():
        plugins = cluster.client.run_on_scheduler(lambda dask_scheduler: sorted(dask_scheduler.plugins))
        return plugins, cluster.client.run(lambda dask_worker: (sorted(dask_worker.plugins), len(dask_worker.data)))

    before = state()
    assert_array_equal(labels(run(table, clusters=9, cluster=profile)), undisturbed)
    wait_for(lambda: state() == before, 10)
    spans = cluster.client.run_on_scheduler(
        lambda dask_scheduler: list(dask_scheduler.extensions["spans"].spans_search_by_name)
    )
    assert {("read",), ("cluster",), ("label",)} <= set(spans)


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


@pytest.mark.parametrize(
    "options",
    [
        {"clusters": 5},
        {"algorithm": "minibatch", "clusters": 5},
        {"algorithm": "gmm", "clusters": 5},
        {"algorithm": "dbscan"},
        {"algorithm": "graph"},
        {"algorithm": "agglomerative", "clusters": 5},
    ],
    ids=str,
)
def test_reading_again_gives_the_labels_that_keeping_does(client, tmp_path, monkeypatch, options):
    table = write_parts(tmp_path / "in", blobs(300_000, 4, spread=3)[0], 4)
    kept = labels(run(table, components=2, **options))
    monkeypatch.setattr(blocks, "_persist_budget", lambda _: 0)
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
