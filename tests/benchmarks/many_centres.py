"""`KMeans` on embeddings beside the vector-search libraries, with 65,536 centres, and on heavy tails.

TABLE is a Parquet file with a column `embedding`. superkmeans has no build for this Python, so it runs on another.
"""

import argparse
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from harness import DATA, print_machine, time_calls
from peers import Faiss
from sklearn import cluster, preprocessing
from synthetic import parts

import shoalwork as sw

SUPERKMEANS = """
import sys, time, numpy as np, superkmeans
rows, start = np.load(sys.argv[1]), time.perf_counter()
model = superkmeans.SuperKMeans(int(sys.argv[2]), rows.shape[1], hierarchical=False)
model.assign(rows, centres := model.train(rows))
print(time.perf_counter() - start)
np.save(sys.argv[1], centres)
"""


def loss(rows, centres):
    """The mean squared distance to the exact nearest centre."""
    model = sw.KMeans(len(centres), init=centres, max_iter=1).fit(centres)
    return -model.score(rows) / len(rows)


def qg_kmeans(rows, k):
    import rabitqlib

    (model := rabitqlib.QGKMeans(rows.shape[1], k, final_assignment="exact")).train(rows)
    return model.centroids


def superkmeans(python, rows, k):
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder, "rows.npy"), rows)
        return float(subprocess.check_output([python, "-c", SUPERKMEANS, path, str(k)]).split()[-1]), np.load(path)


def embeddings(arguments):
    column = pq.read_table(arguments.table)["embedding"].combine_chunks()
    rows = column.flatten().to_numpy().reshape(len(column), -1).copy()
    sw.KMeans(500).fit(rows[:30_000])  # it compiles
    for k in arguments.k:
        calls = {
            "shoalwork": lambda k=k: sw.KMeans(k, random_state=arguments.seed).fit(rows).cluster_centers_,
            "e-means": lambda k=k: Faiss("e-means-256", k).fit(rows).cluster_centers_,
        } | ({"QGKMeans": partial(qg_kmeans, rows, k)} if k > 32 and arguments.rabitqlib else {})
        seconds, centres = time_calls(calls, repeats=3, patience=8)
        if arguments.superkmeans_python and k > 32:
            seconds["superkmeans"], centres["superkmeans"] = superkmeans(arguments.superkmeans_python, rows, k)
        losses = {who: loss(rows, found) for who, found in centres.items()}
        for who, took in seconds.items():
            excess = losses[who] / losses["shoalwork"] - 1
            print(
                f"k = {k:<6}{who:12}{took:8.2f} s {took / seconds['shoalwork']:6.2f}x, loss {excess:+.2%}", flush=True
            )


def most_centres(arguments):
    rows = np.concatenate(list(parts(1_000_000, 128, 50, 4, 1.0, arguments.seed))).astype(np.float32)
    start = time.perf_counter()
    model = sw.KMeans(65_536, random_state=arguments.seed).fit(rows)
    fitted = time.perf_counter()
    model.predict(rows)
    one_pass = time.perf_counter() - fitted
    print(f"k = 65,536 on 1M x 128: {fitted - start:.0f} s, or {(fitted - start) / one_pass:.2f} exact passes")


def heavy_tails(arguments):
    rows = preprocessing.scale(pd.read_parquet(DATA / "labelled/shuttle.parquet").filter(regex="^x"))
    for k in (5, 30):
        seeds = range(arguments.seed, arguments.seed + 5)
        best = min(cluster.KMeans(k, n_init=10, random_state=seed).fit(rows).inertia_ for seed in seeds)
        worst = max(sw.KMeans(k, random_state=seed).fit(rows).inertia_ for seed in seeds)
        print(f"shuttle, k = {k}: our worst of five seeds is {worst / best - 1:+.2%} from scikit-learn's best")


if __name__ == "__main__":
    parts_by_name = {part.__name__: part for part in (embeddings, most_centres, heavy_tails)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, metavar="TABLE")
    parser.add_argument("--only", nargs="+", choices=parts_by_name, default=list(parts_by_name))
    parser.add_argument("-k", nargs="+", type=int, default=[2, 30, 256, 4096])
    parser.add_argument("--rabitqlib", action="store_true", help="add its QGKMeans, which takes many minutes")
    parser.add_argument("--superkmeans-python", metavar="PATH")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    print_machine()
    for name in arguments.only:
        parts_by_name[name](arguments)
