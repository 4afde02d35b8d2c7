"""Timing whole processes and warm calls, side by side."""

import os
import platform
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parents[2]
DATA = Path(os.environ.get("SHOALWORK_DATA", ROOT.parent / "shared" / "data"))
COMMAND = [sys.executable, "-m", "shoalwork"]
sys.path.append(str(ROOT / "jobs"))


@dataclass
class Timing:
    seconds: float
    peak_bytes: int
    finished: bool = True

    def __str__(self):
        return f"{'' if self.finished else 'over '}{self.seconds:.2f} s, {self.peak_bytes / 1e9:.2f} GB"


def time_process(command, limit=250, env=None):
    """Wall time and the peak resident memory of a fresh process with its children."""
    peak, done = 0, threading.Event()

    def watch():
        nonlocal peak
        while not done.wait(0.1):
            with suppress(psutil.Error):
                peak = max(peak, sum(part.memory_info().rss for part in [process, *process.children(recursive=True)]))
            if time.perf_counter() - began > limit:
                for part in [*process.children(recursive=True), process]:
                    part.kill()
                return

    with tempfile.TemporaryFile() as log:
        began = time.perf_counter()
        child = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, env=os.environ | (env or {}))
        process = psutil.Process(child.pid)
        threading.Thread(target=watch, daemon=True).start()
        status = child.wait()
        seconds = time.perf_counter() - began
        done.set()
        if status and seconds < limit:
            log.seek(0)
            raise RuntimeError(f"{command} failed:\n{log.read().decode()}")
    return Timing(seconds, peak, finished=not status)


def median_timing(timings):
    return sorted(timings, key=lambda timing: timing.seconds)[len(timings) // 2]


def time_calls(calls, repeats=5, patience=20, may_fail=()):
    """The median seconds and last result of each warm call. They take turns, so that noise hits all alike.

    A call is not repeated once it has used up its `patience`. Only a peer's first call can count, as ours may compile.
    """
    seconds, results = {name: [] for name in calls}, {}
    for turn in range(repeats + 1):
        for name, call in list(calls.items())[:: 1 if turn % 2 else -1]:
            if name in seconds and sum(seconds[name]) < patience:
                results.pop(name, None)
                _let_threads_rest()
                began = time.perf_counter()
                try:
                    results[name] = call()
                except Exception:
                    if name not in may_fail:
                        raise
                    del seconds[name]
                    continue
                took = time.perf_counter() - began
                if turn or (took > max(patience, 3) and name != "shoalwork"):
                    seconds[name].append(took)
    return {name: statistics.median(times) for name, times in seconds.items()}, results


def _let_threads_rest():
    """BLAS and OpenMP threads spin for a while after their work, and would take a core from the next contestant."""
    for _ in range(200):
        before = time.process_time()
        time.sleep(0.001)
        if time.process_time() - before < 0.0003:
            return


def print_machine():
    memory = psutil.virtual_memory().total / 2**30
    print(
        f"{platform.machine()}, {os.cpu_count()} cores, {memory:.0f} GiB, Python {platform.python_version()}",
        flush=True,
    )
