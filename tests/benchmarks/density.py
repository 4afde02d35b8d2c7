"""What the matrix lacks: DBSCAN on the globe, with automatic settings and on small workers; HDBSCAN; large Ward.

python tests/benchmarks/density.py [WORK...]
"""

import sys
import tempfile
import time
from functools import partial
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
from shoalwork.algorithms.cluster.hdbscan.spanning_tree import spanning_tree
from shoalwork.kernels.kdtree.tree import build_tree
from shoalwork.kernels.simd.vectors import PACKET_LANES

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


def hdbscan():
    """Our whole fit against fast_hdbscan's, and our spanning tree, with its k-d tree, against quitefastmst's."""
    import fast_hdbscan
    import quitefastmst

    def our_tree(rows):
        return spanning_tree(build_tree(rows, 1.0, PACKET_LANES), np.ones(len(rows)), MIN_SAMPLES).lengths.sum()

    fast_hdbscan.HDBSCAN().fit(table(2000, 2))  # it compiles
    for shape in [(1_000_000, 2), (200_000, 5), (50_000, 16)]:
        rows = table(*shape, seed=3).astype(np.float64)
        # Neither peer counts a row among its own neighbours.
        fits = {
            "shoalwork": sw.HDBSCAN(500, MIN_SAMPLES),
            "fast_hdbscan": fast_hdbscan.HDBSCAN(min_cluster_size=500, min_samples=MIN_SAMPLES - 1),
        }
        seconds, labels = time_calls({who: partial(fit.fit_predict, rows) for who, fit in fits.items()}, 3)
        show(f"HDBSCAN {shape}", seconds, f"ARI {adjusted_rand_score(*labels.values()):.4f}")
        trees = {
            "shoalwork": partial(our_tree, rows),
            "quitefastmst": lambda rows=rows: quitefastmst.mst_euclid(rows, M=MIN_SAMPLES - 1)[0].sum(),
        }
        seconds, lengths = time_calls(trees, 3)
        show(f"its tree {shape}", seconds, f"same length: {np.isclose(*lengths.values(), rtol=1e-9)}")


def hdbscan_job():
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as out:
        for index, part in enumerate(parts(20_000_000, 2, 20, 40, 4.0, 0)):
            pq.write_table(pa.table({"x": part[:, 0], "y": part[:, 1]}), Path(folder, f"{index}.parquet"))
        timing = time_process([*COMMAND, "run", folder, "--out", out, "--algorithm", "hdbscan"])
        summary = sw.load(out).summary
        print(f"HDBSCAN job on 20M x 2, sample {summary['settings']['sample']}: {timing}", summary["seconds"])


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
    for work in sys.argv[1:] or ["places", "ward", "hdbscan", "hdbscan_job", "automatic", "large_job"]:
        globals()[work]()
