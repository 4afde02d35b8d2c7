"""Finding the real groups with no options: agreement with known classes beside the peers, and what it costs.

EMBEDDINGS is a folder with the four text sets, each with an `embedding` column, and `many.parquet` for timing.
"""

import argparse
import itertools
import shutil
import tempfile
import tomllib
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from harness import COMMAND, DATA, ROOT, median_timing, print_machine, time_calls, time_process
from sklearn import datasets
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import KNeighborsClassifier, kneighbors_graph
from sklearn.preprocessing import StandardScaler

import shoalwork as sw

NUMERIC, TEXT = ["pendigits", "letter", "satellite"], ["banking77", "clinc150", "stackoverflow", "ag_news_test"]
SIPU = ["s1", "s2", "s3", "s4", "a1", "a2", "a3", "d31", "r15", "unbalance"]


def job_labels(table, **options):
    return sw.run(table, quiet=True, no_report=True, **options).labels.cluster.compute().to_numpy()


def embeddings_in(table):
    return table["embedding"].combine_chunks().flatten().to_numpy().reshape(len(table), -1)


def labelled_sets(embeddings):
    """Yield each set's name, its table for a job, the forms of its rows that the peers get, and its classes."""
    frames = {name: pd.read_parquet(DATA / f"labelled/{name}.parquet") for name in NUMERIC}
    frames["fashion"] = pd.read_parquet(DATA / "fashion_mnist/fashion_mnist.parquet")[:20_000]
    for name, frame in frames.items():
        yield name, *_numeric(frame.filter(regex=r"^[xp]\d")), frame.label
    for name in TEXT:
        table = pq.read_table(embeddings / f"{name}.parquet")
        yield name, table.select(["embedding"]), [embeddings_in(table)], table["label"].to_numpy()


def further_sets():
    for name in ("labelled/shuttle", "orl_faces/orl_faces"):
        frame = pd.read_parquet(DATA / f"{name}.parquet")
        yield Path(name).name, *_numeric(frame.filter(regex=r"^[xp]\d")), frame.label
    for name in ("digits", "wine", "breast_cancer", "iris"):
        rows, classes = getattr(datasets, f"load_{name}")(return_X_y=True)
        yield name, *_numeric(pd.DataFrame(rows).add_prefix("x")), classes


def _numeric(frame):
    """A peer is run on the rows as they are, standardized, and reduced as a job reduces them. Its best score counts."""
    scaled = StandardScaler().fit_transform(rows := frame.to_numpy(np.float32))
    return frame, [rows, scaled, *([PCA(0.95).fit_transform(scaled)] if rows.shape[1] > 10 else [])]


def evoc(rows, seed):
    from evoc import EVoC

    return EVoC(random_state=seed).fit_predict(np.array(rows, np.float32, order="C"))


def umap_hdbscan(rows, seed):
    from fast_hdbscan import HDBSCAN
    from umap import UMAP

    layout = UMAP(n_components=5, min_dist=0.0, random_state=seed).fit_transform(rows)
    return HDBSCAN(min_cluster_size=max(5, len(rows) // 200)).fit_predict(layout)


def leiden(rows, seed):
    import igraph
    import leidenalg

    graph = igraph.Graph(len(rows), np.column_stack(kneighbors_graph(rows, 15).nonzero()).tolist()).simplify()
    return np.array(leidenalg.find_partition(graph, leidenalg.ModularityVertexPartition, seed=seed).membership)


def without_noise(rows, labels):
    """A peer's noise takes the label of the nearest clustered row, so that all rows are scored."""
    if (is_noise := labels < 0).any() and not is_noise.all():
        labels[is_noise] = KNeighborsClassifier(1).fit(rows[~is_noise], labels[~is_noise]).predict(rows[is_noise])
    return labels


def classes(arguments):
    peers = {} if arguments.no_peers else {"EVoC": evoc, "UMAP+HDBSCAN": umap_hdbscan, "Leiden": leiden}
    for sets in (labelled_sets(arguments.embeddings), further_sets()):
        scores = {}
        for name, table, forms, truth in sets:
            scores[name] = {
                algorithm: adjusted_rand_score(truth, job_labels(table, algorithm=algorithm, seed=arguments.seed))
                for algorithm in ("auto", "kmeans")
            }
            for peer, fit in peers.items():
                found = (without_noise(rows, fit(rows, arguments.seed)) for rows in forms)
                scores[name][peer] = max(adjusted_rand_score(truth, labels) for labels in found)
            print(name, {who: round(score, 2) for who, score in scores[name].items()}, flush=True)
        print(pd.DataFrame(scores).mean(axis=1).round(3).to_string(), flush=True)


def segments(arguments):
    customers = tomllib.loads((ROOT / "jobs/customers.toml").read_text())
    jobs = {
        "online_retail": {key: customers[key] for key in ("sql", "param")},
        "nyc_taxi_green": {},
        "nycflights13": {},
    }
    for name, options in jobs.items():
        found = [job_labels(DATA / name, seed=arguments.seed + seed, **options) for seed in range(7)]
        agreements = [adjusted_rand_score(*pair) for pair in itertools.combinations(found, 2)]
        print(name, [len(set(labels)) for labels in found], f"{np.mean(agreements):.2f}, least {min(agreements):.2f}")


def counts(arguments):
    for name in [*(f"sipu/{name}" for name in SIPU), "fcps/hepta"]:
        frame = pd.read_parquet(DATA / f"clustering_benchmarks/{name}.parquet")
        rows, seed = frame.filter(regex="^x"), arguments.seed
        by_job, by_function = len(set(job_labels(rows, seed=seed))), sw.choose_k(rows, random_state=seed).k
        print(f"{name}: true {frame.labels0.max()}, job {by_job}, choose_k {by_function}")


def speed(arguments):
    rows = embeddings_in(pq.read_table(arguments.embeddings / "many.parquet"))
    evoc(rows[:5000], 0)  # it compiles
    calls = {"shoalwork": lambda: sw.GraphClustering().fit_predict(rows), "EVoC": lambda: evoc(rows, None)}
    print(rows.shape, time_calls(calls, repeats=3)[0])


def large(arguments):
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as out:
        for copy in range(10):
            shutil.copy(arguments.embeddings / "many.parquet", f"{folder}/{copy}.parquet")
        options = ["--algorithm", "graph", "--workers", 2, "--memory-limit", "2GB"]
        print(time_process([*COMMAND, "run", folder, "--out", out, *options], 900), sw.load(out).summary["rows"])


def choosing(arguments):
    from synthetic import parts

    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as out:
        for index, part in enumerate(parts(10_000_000, 32, 50, 20, 1.0, arguments.seed)):
            pd.DataFrame(part.astype(np.float32)).add_prefix("x").to_parquet(f"{folder}/{index:02}.parquet")
        job, timings = [*COMMAND, "run", folder, "--out", out, "--overwrite"], {"-k 50": [], "": []}
        for _, options in itertools.product(range(3), timings):
            timings[options].append(time_process([*job, *options.split()]))
        print({options or "no options": str(median_timing(each)) for options, each in timings.items()})
        print(sw.load(out).summary["n_clusters"], "clusters")


if __name__ == "__main__":
    parts_by_name = {part.__name__: part for part in (classes, segments, counts, speed, large, choosing)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("embeddings", type=Path, metavar="EMBEDDINGS")
    parser.add_argument("--only", nargs="+", choices=parts_by_name, default=list(parts_by_name))
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print_machine()
    for name in arguments.only:
        parts_by_name[name](arguments)
