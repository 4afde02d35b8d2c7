"""What the matrix lacks: DBSCAN on the globe, with automatic settings and on small workers; Ward on millions of rows.

python tests/benchmarks/density.py [WORK...]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from harness import COMMAND, DATA, print_machine, time_calls, time_process
from sklearn import cluster
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import NearestNeighbors
from synthetic import parts

import shoalwork as sw

SHAPES = ["fcps/atom", "fcps/chainlink", "fcps/hepta", "fcps/lsun", "fcps/target", "sipu/spiral"]
MIN_SAMPLES = 10


def table(rows, columns, seed=0):
    return np.concatenate(list(parts(rows, columns, 20, 20, 4.0, seed)))


def eps_for(rows, core_share=0.9):
    """The distance at which that share of the rows are core points."""
    return np.quantile(
        NearestNeighbors().fit(rows).kneighbors(rows[:: len(rows) // 500], MIN_SAMPLES)[0][:, -1], core_share
    )


def show(work, seconds, remark=""):
    ours = seconds.pop("shoalwork")
    peers = ", ".join(f"{who} {took:.3g} s ({took / ours:.1f}x)" for who, took in seconds.items())
    print(f"{work:28}{ours:8.3f} s   {peers}   {remark}", flush=True)


def places():
    rows = pd.read_parquet(DATA / "geonames" / "cities500.parquet")[["latitude", "longitude"]].to_numpy()
    theirs = cluster.DBSCAN(25 / 6371.0088, min_samples=10, metric="haversine", n_jobs=-1)
    calls = {
        "shoalwork": lambda: sw.DBSCAN("25km", min_samples=10, metric="haversine").fit(rows),
        "scikit-learn": lambda: theirs.fit(np.radians(rows)),
    }
    seconds, results = time_calls(calls, repeats=3)
    show(
        "geonames, 25 km",
        seconds,
        f"same core points: {np.array_equal(*(model.core_sample_indices_ for model in results.values()))}",
    )


def ward():
    rows = table(10_000_000, 12)
    show("Ward 10,000,000 x 12", time_calls({"shoalwork": lambda: sw.AgglomerativeClustering(20).fit(rows)}, 1)[0])


def automatic():
    for name in SHAPES:
        frame = pd.read_parquet(DATA / "clustering_benchmarks" / f"{name}.parquet")
        result = sw.run(frame, columns="x*", algorithm="dbscan", quiet=True, no_report=True)
        found = result.labels.cluster.compute().to_numpy(int)
        print(f"{name:16}ARI {adjusted_rand_score(frame.labels0, found):.3f}, noise {np.mean(found < 0):.1%}")


def large_job():
    """Ten times the rows at a tenth of the area for each, so that every row has as many neighbours."""
    eps = None
    for count in (5_000_000, 50_000_000):
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "in").mkdir()
            for index, part in enumerate(parts(count, 2, 20, count // 500_000, 4.0, 0)):
                pq.write_table(pa.table({"x": part[:, 0], "y": part[:, 1]}), Path(scratch, "in", f"{index}.parquet"))
            eps = eps / 10**0.5 if eps else eps_for(table(count, 2), 0.99)
            job = [*COMMAND, "run", Path(scratch, "in"), "--out", Path(scratch, "out"), "--overwrite", "--no-report"]
            job += f"--algorithm dbscan --eps {eps} --min-samples {MIN_SAMPLES} --scale none --sample all".split()
            job += ["--workers", 2, "--memory-limit", "2GB"]
            time.sleep(1)
            timing = [time_process(job) for _ in range(1 + (count < 10**7))][-1]
            print(
                f"job on {count:,} x 2, 2 workers of 2 GB: {timing}", sw.load(Path(scratch, "out")).summary["seconds"]
            )


if __name__ == "__main__":
    print_machine()
    for work in sys.argv[1:] or ["places", "ward", "automatic", "large_job"]:
        globals()[work]()
