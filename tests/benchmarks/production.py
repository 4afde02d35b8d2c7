"""Outlier scores against IsolationForest, what `--scores` adds to a job, and how many customers a refit moves.

python tests/benchmarks/production.py [EMBEDDINGS] [--only outliers cost refits]

EMBEDDINGS is a folder with `clinc150.parquet`, which has the columns `label` and `embedding`.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import COMMAND, DATA, ROOT, median_timing, print_machine, time_process
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from synthetic import write_table

import shoalwork as sw

QUIET = {"quiet": True, "no_report": True}
JOBS = {
    "10M x 32": ((10_000_000, 32, 50), {}, ["-k", 50, "--components", 12]),
    "500,000 x 384": ((500_000, 384, 256), {"embedding": True, "separation": 0.6}, ["-k", 256, "--reduce", "none"]),
    "DBSCAN, 5M x 3": ((5_000_000, 3, 20), {"separation": 4.0}, ["--algorithm", "dbscan", "--eps", 0.03]),
}


def outliers(options):
    shuttle = pd.read_parquet(DATA / "labelled/shuttle.parquet")
    classes = shuttle.label.value_counts().index
    shuttle = shuttle[shuttle.label.isin([classes[0], *classes[-4:]])]
    _print_areas("shuttle", rows := shuttle.drop(columns="label"), rows, shuttle.label != classes[0])
    if options.embeddings:
        queries = pd.read_parquet(options.embeddings / "clinc150.parquet")
        rows, is_odd = queries[["embedding"]], queries.label == "oos"
        _print_areas("CLINC150, in the run", rows, rows, is_odd)
        is_fitted = ~is_odd & (np.random.default_rng(0).random(len(rows)) < 0.8)
        _print_areas("CLINC150, among new rows", rows[is_fitted], rows[~is_fitted], is_odd[~is_fitted])


def _print_areas(name, fitted, scored, is_odd):
    ours = [roc_auc_score(is_odd, sw.run(fitted, seed=seed, **QUIET).scores(scored).outlier_score) for seed in range(3)]
    fitted, scored = (np.stack(part.embedding) if "embedding" in part else part for part in (fitted, scored))
    forest = roc_auc_score(is_odd, -IsolationForest(random_state=0).fit(fitted).score_samples(scored))
    print(
        f"{name}: ROC AUC {min(ours):.4f} to {max(ours):.4f} on three seeds; IsolationForest {forest:.4f}", flush=True
    )


def cost(_options):
    for name, (shape, form, words) in JOBS.items():
        with tempfile.TemporaryDirectory() as scratch:
            write_table(Path(scratch, "in"), *shape, seed=5, **form)
            job = [*COMMAND, "run", Path(scratch, "in"), "--out", Path(scratch, "out"), "--overwrite", *words]
            rounds = [[time_process([*job, *more]) for more in ([], ["--scores"])] for _ in range(3)]
            plain, scored = map(median_timing, zip(*rounds, strict=True))
            print(f"{name}: {plain}; with --scores {scored}, or {scored.seconds / plain.seconds - 1:+.0%}", flush=True)


def refits(_options):
    first, *days = (str(day.date()) for day in pd.date_range("2011-01-31", "2011-11-30", freq="ME"))
    for count in (4, 5, 8):
        with tempfile.TemporaryDirectory() as scratch:
            invoices, shares = DATA / "online_retail", []
            result = sw.run(
                ROOT / "jobs/customers.toml", invoices, out=scratch, k=count, param={"as_of": first}, **QUIET
            )
            for day in days:
                result = sw.run(invoices, from_=result, param={"as_of": day}, quiet=True)
                shares.append(result.summary["refit"]["agreement"])
        print(
            f"k = {count}: {np.mean(shares):.1%} keep their number, and {min(shares):.1%} in the worst month",
            flush=True,
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (outliers, cost, refits)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("embeddings", nargs="?", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    print_machine()
    for part in arguments.only:
        parts[part](arguments)
