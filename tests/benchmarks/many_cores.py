"""Estimate how jobs would scale to more cores than this machine has, from a run on one thread.

Dask's task stream gives each pass's tasks, and a wrapper times the loops that run on a thread pool. The estimate deals
those tasks out to the cores in their order. All else in a stage counts as serial. It ignores the GIL and the memory
bandwidth, which the measured gain from a second thread includes.
"""

import argparse
import heapq
import tempfile
import threading
import time
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import numpy as np
from distributed import Client, get_task_stream
from harness import DATA, print_machine
from jobs import JOBS
from synthetic import write_table

import shoalwork as sw
from shoalwork.deploy.local_cluster import local_cluster
from shoalwork.deploy.profiles import Local
from shoalwork.engine.blocks import run_calls
from shoalwork.engine.memory_backend import MemoryBlocks
from shoalwork.engine.progress import Progress
from shoalwork.engine.threads import serial_blas


@dataclass
class Loop:
    start: float
    seconds: list


def makespan(seconds, n_cores):
    loads = [0.0] * n_cores
    for task in seconds:
        heapq.heapreplace(loads, loads[0] + task)
    return max(loads)


@contextmanager
def recording():
    """Yield a list of the thread pool's outermost loops, which now run serially, and one of the stages' spans."""
    loops, stages, state, stage = [], [], threading.local(), Progress.stage

    def run(blocks, sources):
        is_outermost, state.is_inside = not getattr(state, "is_inside", False), getattr(state, "is_inside", False)
        state.is_inside |= len(sources) > 1
        loop, results = Loop(time.time(), []), []
        with serial_blas():
            for source in sources:
                began = time.time()
                results.append(run_calls(blocks.calls, source))
                loop.seconds.append(time.time() - began)
        state.is_inside = not is_outermost
        loops.extend([loop] if is_outermost and len(sources) > 1 else [])
        return results

    @contextmanager
    def timed_stage(progress, name):
        began = time.time()
        with stage(progress, name):
            yield
        stages.append((name, began, time.time()))

    with patch.object(MemoryBlocks, "_run", run), patch.object(Progress, "stage", timed_stage):
        yield loops, stages


def estimate(start, stop, tasks, loops, n_cores):
    """The seconds on `n_cores`, the serial seconds and the longest task, between two times."""
    passes, loops = defaultdict(list), [loop for loop in loops if start <= loop.start < stop]
    for task in tasks:
        for span in task["startstops"]:
            if span["action"] == "compute" and start <= span["start"] < stop:
                passes[task["key"][0] if isinstance(task["key"], tuple) else task["key"]].append(span)
    spans = [span for spans in passes.values() if len(spans) > 1 for span in spans]
    groups = [[span["stop"] - span["start"] for span in spans] for spans in passes.values() if len(spans) > 1]
    groups += [loop.seconds for loop in loops if not any(span["start"] <= loop.start < span["stop"] for span in spans)]
    serial = max(stop - start - sum(map(sum, groups)), 0)
    return serial + sum(makespan(group, n_cores) for group in groups), serial, max(map(max, groups), default=0)


def measure(name, folder, options, n_cores):
    def run(n_threads):
        with local_cluster(Local(1, n_threads), None) as cluster, Client(cluster), get_task_stream() as stream:
            return sw.run(folder, quiet=True, no_report=True, **options).summary["seconds"], stream

    run(2)
    two = run(2)[0]
    with recording() as (loops, stages):
        tasks = run(1)[1].data
    totals = np.zeros(3)
    for stage, start, stop in (span for span in stages if span[0] in two):
        many, serial, longest = estimate(start, stop, tasks, loops, n_cores)
        totals += (one := stop - start), two[stage], many
        if one > 0.1:
            print(
                f"{name:11}{stage:10}{one:6.2f} s, {serial / one:4.0%} serial, longest task {longest:4.2f} s;"
                f" two threads {one / two[stage]:.2f}x; {n_cores} cores {one / many:.1f}x"
            )
    one, two, many = totals
    print(
        f"{name:11}{'all':10}{one:6.2f} s; two threads {one / two:.2f}x; {n_cores} cores {one / many:.1f}x", flush=True
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=["tall", "embeddings", "fashion", "dense"], help=", ".join(JOBS))
    parser.add_argument("--cores", type=int, default=8)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--tables", type=Path, help="a folder in which to keep the generated tables")
    arguments = parser.parse_args()
    print_machine()
    for name in arguments.jobs:
        with tempfile.TemporaryDirectory() as scratch:
            job = JOBS[name]
            folder = DATA / job.table if isinstance(job.table, str) else Path(arguments.tables or scratch, name)
            if not folder.exists():
                write_table(folder, **job.table, seed=arguments.seed)
            options = job.options([f"{prefix}*" for prefix in job.prefixes])
            measure(name, folder, options | {"out": Path(scratch, "out"), "overwrite": True}, arguments.cores)
