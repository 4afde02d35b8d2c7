"""The cells for whole jobs, from Parquet to labels: as fresh processes, and as warm calls of `sw.run`."""

import json
import sys
import tempfile
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from cells import Cell
from harness import COMMAND, DATA, median_timing, time_calls, time_process
from judges import inertia
from pipelines import read, run_pipeline
from synthetic import write_table

import shoalwork as sw
from shoalwork.job.config.parsing import flag

_FAISS = ("faiss", "e-means-256", "e-means-4096")
_SLOW_SECONDS, _MAX_SECONDS = 12, 100


@dataclass
class Job:
    method: dict
    peers: tuple
    table: dict | str
    """What to generate, or a folder of public data."""
    standardize: bool = True
    components: int | None = None
    prefixes: tuple = field(default=("",))

    def options(self, columns):
        reducing = {"components": self.components} if self.components else {"reduce": "none"}
        return {
            "columns": ",".join(columns),
            "scale": "standard" if self.standardize else "none",
            **reducing,
            **self.method,
        }


def _shape(rows, columns, groups, **more):
    return {"rows": rows, "columns": columns, "groups": groups, **more}


_WIDE_PEERS = ("faiss", "e-means-256", "e-means-1024", "SuperKmeans")
_EVERYONE = (*_FAISS, "intelex", "scikit-learn", "Spark", "dask-ml")
JOBS = {
    "tiny": Job({"clusters": 8}, _EVERYONE, _shape(1000, 32, 8, files=1), components=12),
    "medium": Job({"clusters": 20}, _EVERYONE, _shape(1_000_000, 18, 25, dtype="float64"), components=8),
    "tall": Job({"clusters": 50}, _EVERYONE, _shape(10_000_000, 32, 50), components=12),
    "thin": Job({"clusters": 8}, (*_FAISS, "intelex"), _shape(20_000_000, 4, 8, dtype="float64", separation=1.5)),
    "embeddings": Job({"clusters": 256}, _WIDE_PEERS, _shape(500_000, 384, 256, embedding=True, separation=0.6), False),
    "fashion": Job({"clusters": 100}, (*_WIDE_PEERS, "intelex"), "fashion_mnist", False, prefixes=("p",)),
    "dense": Job(
        {"algorithm": "dbscan", "eps": 0.01, "min_samples": 10}, ("dbscan",), _shape(5_000_000, 3, 20, separation=4.0)
    ),
    "tree": Job({"algorithm": "agglomerative", "clusters": 20}, ("fastcluster",), _shape(20_000, 12, 20)),
}


def _command(folder, out, options):
    words = [word for name, value in options.items() for word in (flag(name), value)]
    return [*COMMAND, "run", folder, "--out", out, "--overwrite", "--no-report", *words]


def _errors(job, files, columns, scratch, peers):
    """Inertias in a space that is computed here, and not by any contestant."""
    if "algorithm" in job.method:
        return {}
    rows = read(files, columns).astype(np.float64)
    if job.standardize:
        rows -= rows.mean(axis=0)
        rows /= np.sqrt(np.einsum("ij,ij->j", rows, rows) / len(rows))
    model = sw.load(scratch / "shoalwork").model
    centres = {
        "shoalwork": model.labeller.centres @ model.steps[-1].matrix.T if job.components else model.labeller.centres
    }
    centres |= {peer: np.load(path) for peer in peers if (path := scratch / peer / "centres.npy").exists()}
    if job.components:
        basis = np.linalg.eigh(rows.T @ rows)[1][:, -job.components :]
        rows, centres = rows @ basis, {who: theirs @ basis for who, theirs in centres.items()}
    return {who: inertia(rows, theirs) for who, theirs in centres.items()}


def _timings(commands):
    time_process(commands["shoalwork"])  # warms the compile cache and the page cache
    timings = {who: [] for who in commands}
    for _ in range(3):
        for who, command in commands.items():
            if not any(timing.seconds > _SLOW_SECONDS for timing in timings[who]):
                timings[who].append(time_process(command, _MAX_SECONDS))
    return {who: median_timing(theirs) for who, theirs in timings.items()}


def _pipeline(peer, work, out):
    out.mkdir(exist_ok=True)
    return [sys.executable, Path(__file__).with_name("pipelines.py"), peer, json.dumps(work), out]


def _cells_of(name, job, wanted, seed, scratch):
    folder = DATA / job.table if isinstance(job.table, str) else scratch / "table"
    if not isinstance(job.table, str):
        write_table(folder, **job.table, seed=seed)
    if not (files := [str(file) for file in sorted(folder.glob("*.parquet"))]):
        return
    columns = [column for column in pq.read_schema(files[0]).names if column.startswith(job.prefixes)]
    work = {"files": files, "columns": columns}
    work |= {"standardize": job.standardize, "components": job.components, "method": job.method}
    peers, out = [peer for peer in job.peers if wanted(f"job {name} {peer}")], scratch / "shoalwork"
    table = f"{name} {sum(pq.read_metadata(file).num_rows for file in files):,} rows"
    title = f"{job.method.get('algorithm', 'kmeans')}({job.method.get('clusters', '')})"

    commands = {peer: _pipeline(peer, work, scratch / peer) for peer in ("floor", *peers)}
    timings = _timings({"shoalwork": _command(folder, out, job.options(columns))} | commands)
    floor, errors = timings.pop("floor").seconds, _errors(job, files, columns, scratch, peers)
    leanest = min(timings[peer].peak_bytes for peer in peers)
    remarks = [f"{timings['shoalwork'].peak_bytes / 1e9:.1f} GB, peers from {leanest / 1e9:.1f}"]
    remarks += [f"{peer} was stopped" for peer in peers if not timings[peer].finished]
    seconds = {who: timing.seconds for who, timing in timings.items()}
    yield Cell(f"shoalwork run: {title}", table, "job", seconds, errors, floor, ", ".join(remarks))

    cell = Cell("", table, "job", seconds, errors)
    quick = {cell.peer, min(peers, key=seconds.get)} - {"Spark", "dask-ml"}
    calls = {peer: partial(run_pipeline, peer, work, scratch / peer) for peer in quick}
    options = {"out": out, "overwrite": True, "no_report": True, "quiet": True, **job.options(columns)}
    calls["shoalwork"] = partial(sw.run, folder, **options)
    yield Cell(f"sw.run: {title}", table, "job", time_calls(calls, repeats=3, patience=4)[0], errors)

    if errors and (able := [peer for peer in ("faiss", "intelex") if peer in peers]):
        commands = {peer: _pipeline("predict", work, scratch / peer) for peer in able}
        commands["shoalwork"] = [*COMMAND, "predict", out, folder, "--out", scratch / "new", "--overwrite"]
        seconds = {who: timing.seconds for who, timing in _timings(commands).items()}
        yield Cell(f"shoalwork predict: {title}", table, "job", seconds, limit=floor)


def job_cells(wanted, seed):
    for name, job in JOBS.items():
        if any(wanted(f"job {name} {peer}") for peer in job.peers):
            with tempfile.TemporaryDirectory() as scratch:
                yield from _cells_of(name, job, wanted, seed, Path(scratch))
