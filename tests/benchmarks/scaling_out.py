"""Tables larger than memory, the gain from a second core, and what a pass over many blocks costs the driver.

python tests/benchmarks/scaling_out.py [WORK...]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from harness import COMMAND, median_timing, print_machine, time_process
from synthetic import write_table

import shoalwork as sw
from shoalwork.algorithms.cluster.kmeans.lloyd import lloyd_pass
from shoalwork.algorithms.metrics.distance import EUCLIDEAN
from shoalwork.deploy.cluster import job_client
from shoalwork.deploy.profiles import Local
from shoalwork.engine.block import Block
from shoalwork.engine.dask_backend.blocks import from_recipes
from shoalwork.engine.progress import Progress


def job(scratch, *words):
    return list(
        map(
            str,
            [*COMMAND, "run", Path(scratch, "in"), "--out", Path(scratch, "out"), "--overwrite", "--no-report", *words],
        )
    )


def watched(command):
    """The time, the driver's own peak memory, and how many processes were started late."""
    began, peak, children = time.perf_counter(), 0, {}
    driver = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    while driver.poll() is None:
        peak = max(peak, driver.memory_info().rss)
        children |= {child.pid: child.create_time() - driver.create_time() for child in driver.children()}
        time.sleep(0.2)
    if driver.returncode:
        return f"failed: {driver.stderr.read().splitlines()[-1]}"
    restarts = sum(age > 3 for age in children.values())
    return f"{time.perf_counter() - began:.1f} s, driver {peak / 1e9:.2f} GB, {restarts} workers restarted"


def many_rows():
    for rows in (10_000_000, 100_000_000):
        with tempfile.TemporaryDirectory() as scratch:
            write_table(Path(scratch, "in"), rows, 16, 20, files=rows // 500_000)
            command = job(scratch, "-k", 20, "--workers", 2, "--memory-limit", "1GB")
            timing = [watched(command) for _ in range(1 + (rows < 10**8))][-1]
            print(
                f"{rows:,} x 16 on 2 workers of 1 GB: {timing}",
                sw.load(Path(scratch, "out")).summary["seconds"],
                flush=True,
            )


def every_algorithm():
    """A table of 4 GB on one worker of 1 GB."""
    with tempfile.TemporaryDirectory() as scratch:
        write_table(Path(scratch, "in"), 16_000_000, 32, 10, files=160, dtype="float64", separation=4.0)
        for name in ("kmeans", "minibatch", "gmm", "agglomerative", "hdbscan", "dbscan", "dask-ml"):
            special = {
                "hdbscan": ["--sample", 100_000],
                "dbscan": ["--sample", "all", "--eps", 0.05, "--min-samples", 50],
            }
            words = special.get(name, ["-k", 10, *["--max-iter", 2] * (name == "dask-ml")])
            limits = "--workers", 1, "--threads-per-worker", 1, "--memory-limit", "1GB"
            print(
                f"{name:14}{watched(job(scratch, '--algorithm', name, '--components', 3, *words, *limits))}", flush=True
            )


def two_cores():
    with tempfile.TemporaryDirectory() as scratch:
        write_table(Path(scratch, "in"), 30_000_000, 32, 50, files=60)
        cores, command = sorted(os.sched_getaffinity(0)), job(scratch, "-k", 50, "--components", 12)
        commands = [["taskset", "-c", ",".join(map(str, cores[:count])), *command] for count in (1, 2)]
        one, two = map(
            median_timing, zip(*[[time_process(pinned) for pinned in commands] for _ in range(3)], strict=True)
        )
        print(f"30M x 32: one core {one}; two cores {two}; {one.seconds / two.seconds:.2f}x")


def tiny_block(start):
    return Block(np.ones((8, 12), np.float32), start)


def many_blocks(count=5000):
    """A Lloyd pass with 50 centres over blocks so small that only Dask's own costs are left."""
    centres = np.random.default_rng(0).normal(size=(50, 12))
    with job_client(Local(2, 1), Progress()) as client:
        blocks = from_recipes(range(count), [8] * count).map(tiny_block).persist()
        lloyd_pass(blocks, centres, EUCLIDEAN)

        def counters():
            tasks = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)
            moved = client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total)
            return np.array(
                [
                    tasks,
                    sum(moved.values()),
                    psutil.net_io_counters(pernic=True)["lo"].bytes_sent,
                    time.process_time(),
                    time.perf_counter(),
                ]
            )

        before = counters()
        lloyd_pass(blocks, centres, EUCLIDEAN)
        tasks, between, sent, driver, wall = counters() - before
    print(
        f"{count:,} blocks: {tasks:,.0f} tasks, {sent / 1e6:.0f} MB sent ({between / 1e6:.0f} MB between workers), ",
        end="",
    )
    print(f"driver and scheduler {driver:.1f} s of CPU, {wall:.1f} s in all")


if __name__ == "__main__":
    print_machine()
    for work in sys.argv[1:] or ["many_rows", "every_algorithm", "two_cores", "many_blocks"]:
        globals()[work]()
