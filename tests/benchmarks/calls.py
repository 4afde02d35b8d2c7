"""The cells for estimators: warm calls in one process, on each form of input."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module

import dask
import judges
import numpy as np
from cells import Cell
from harness import time_calls
from limits import min_seconds
from peers import DbscanPackage, Faiss, Fastcluster
from sklearn.metrics import silhouette_score
from sklearn.neighbors import NearestNeighbors
from sklearn.utils import extmath

import shoalwork as sw
from tables import FORMS, TABLES

_MODULES = {
    "scikit-learn": ["sklearn.preprocessing", "sklearn.decomposition", "sklearn.cluster", "sklearn.manifold"],
    "intelex": [
        f"sklearnex.{name}" for name in ("cluster", "decomposition", "preview.decomposition", "preview.preprocessing")
    ],
    "dask-ml": ["dask_ml.preprocessing", "dask_ml.decomposition", "dask_ml.cluster"],
}
_MIN_SAMPLES = 10
# intelex's PCA imports this, which scikit-learn 1.10 no longer has.
vars(extmath).setdefault("stable_cumsum", partial(np.cumsum, dtype=np.float64))


@dataclass
class Subject:
    name: str
    parameters: dict
    prepare: Callable = lambda rows: rows
    judge: Callable | None = None

    @property
    def title(self):
        shown = (
            self.parameters[name]
            for name in ("n_clusters", "n_components", "linkage", "init")
            if name in self.parameters
        )
        return f"{self.name}({', '.join(map(str, shown))})"


def _first(count):
    return lambda rows: rows[:count]


def subjects(size, count, width):
    """Methods that are quadratic, for us or for every peer, get the first rows of a large table."""
    seeded, components = {"random_state": 0}, min(max(2, width // 3), 24)
    for name in ("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler", "Normalizer", "Binarizer"):
        yield Subject(name, {})
    yield Subject("OneHotEncoder", {}, lambda rows: (rows[:, :8] * 2 / rows[:1000, :8].std()).round())
    if width > 2:
        yield Subject("PCA", {"n_components": components}, judge=judges.lost_variance)
        batched = {"n_components": components, "batch_size": 20_000}  # peers' default batches are tiny, and slow
        yield Subject("IncrementalPCA", batched, judge=judges.lost_variance)
        few = {"n_components": min(components, 6), **seeded}
        yield Subject("NMF", few, lambda rows: np.abs(rows[: 2**24 // width]), judges.factorization_error)
        yield Subject("FastICA", few, _first(2**23 // width))
        yield Subject("FactorAnalysis", few, _first(2**21 // width))
    if size == "small":
        yield Subject("LocallyLinearEmbedding", {"n_neighbors": 12, **seeded})
    for k in {"small": (2, 8, 50), "medium": (2, 20, 400), "large": (2, 30, 256, 4096)}[size]:
        yield Subject(
            "KMeans",
            {"n_clusters": k, **seeded},
            _first(min(300_000, 2**24 // width) if k > 1000 else count),
            judges.centres_error,
        )
    yield Subject(
        "KMeans", {"n_clusters": 10, "init": "k-means++", **seeded}, _first(2**24 // width), judges.centres_error
    )
    yield Subject("MiniBatchKMeans", {"n_clusters": 20, **seeded}, _first(500_000), judges.centres_error)
    yield Subject("DBSCAN", {"min_samples": _MIN_SAMPLES}, _first(3_000_000 if width <= 8 else 20_000))
    if size != "large":
        yield Subject("HDBSCAN", {"min_cluster_size": 20, "copy": True}, _first(15_000 if width <= 8 else 3000))
        for linkage in ("ward", "average"):
            yield Subject(
                "AgglomerativeClustering", {"n_clusters": 5, "linkage": linkage}, _first(10_000 if width <= 8 else 4000)
            )
        yield Subject("silhouette_score", {}, _first(12_000))


def contestants(subject, count, width, lazy):
    """A peer is left out only where it takes many times as long as another, and so minutes."""
    name, k = subject.name, subject.parameters.get("n_clusters", 1)
    kinds = {"shoalwork": getattr(sw, name)}
    for peer, modules in _MODULES.items():
        found = [getattr(module, name) for module in map(import_module, modules) if hasattr(module, name)]
        kinds |= {peer: found[0]} if found and (lazy or peer != "dask-ml") else {}
    work, dropped = count * (width + 8) * k, set()
    if name == "KMeans":
        if "init" not in subject.parameters:
            methods = ["faiss", "e-means-256", "e-means-4096"][: 2 + (count > 256 * k)] + ["SuperKmeans"] * (
                width >= 32
            )
            kinds |= {method: partial(Faiss, method) for method in methods}
        dropped = {
            peer
            for peer, most in {"dask-ml": 5e6, "scikit-learn": 3e9, "intelex": 3e9, "faiss": 1e11}.items()
            if work > most
        }
    elif name == "DBSCAN":
        kinds |= {"dbscan": DbscanPackage} if width <= 20 else {}
        kinds["scikit-learn"] = partial(kinds["scikit-learn"], n_jobs=-1)
        dropped = {peer for peer, most in {"intelex": 30_000, "scikit-learn": 200_000}.items() if count > most}
    elif name == "AgglomerativeClustering":
        kinds["fastcluster"] = Fastcluster
    elif name.endswith("PCA") and count * width > 1e7:
        dropped = {"dask-ml"} | ({"scikit-learn"} if name == "IncrementalPCA" else set())
    return {who: kind for who, kind in kinds.items() if who not in dropped}


def _finished(who, method, given):
    """A peer that cannot take Dask input gathers it first, as its user would."""
    result = method(
        given.compute() if dask.is_dask_collection(given) and who not in ("shoalwork", "dask-ml") else given
    )
    return result.persist() if dask.is_dask_collection(result) else result


def _limit(subject, call, rows, result):
    count, width = rows.shape
    dtype, k = np.float32 if rows.dtype == np.float32 else np.float64, subject.parameters.get("n_clusters")
    if call == "predict":
        return min_seconds(rows.nbytes, 4 * count, count * width * k)
    if call == "transform" and subject.name != "OneHotEncoder":
        columns = result.shape[1]
        products = count * width * columns * bool(k or "n_components" in subject.parameters)
        return min_seconds(rows.nbytes, count * columns * np.dtype(dtype).itemsize, products, dtype)
    products = (
        count * width * (width / 2 if subject.name.endswith("PCA") else k if subject.name.endswith("KMeans") else 0)
    )
    passes = result.n_iter_ if "init" in subject.parameters else 1  # plain Lloyd iteration has no choice
    return passes * min_seconds(rows.nbytes, 0, products, np.float32 if k else dtype)


def _cells_of(subject, given, table, size):
    lazy, rows = dask.is_dask_collection(given), np.asarray(given)
    repeats, parameters = 7 if size == "small" else 3, dict(subject.parameters)
    size += " on Dask" * (lazy and size == "small")
    if subject.name == "silhouette_score":
        labels = sw.KMeans(8, random_state=0).fit_predict(rows)
        calls = {"shoalwork": sw.silhouette_score, "scikit-learn": silhouette_score}
        calls = {who: partial(_finished, who, partial(call, labels=labels), given) for who, call in calls.items()}
        yield Cell(subject.name, table, size, time_calls(calls, repeats, patience=1)[0])
        return
    if subject.name == "DBSCAN":  # nine rows in ten are to be core points
        distances = NearestNeighbors().fit(rows).kneighbors(rows[:: len(rows) // 300], _MIN_SAMPLES)[0]
        parameters["eps"] = float(np.quantile(distances[:, -1], 0.9))
    models = {who: kind(**parameters) for who, kind in contestants(subject, *rows.shape, lazy).items()}
    for call in ("fit", "transform", "predict"):
        calls = {
            who: partial(_finished, who, getattr(model, call), given)
            for who, model in models.items()
            if hasattr(model, call)
        }
        if len(calls) > 1 and (call != "transform" or len(rows) * parameters.get("n_clusters", 1) < 2e8):
            # dask-ml's RobustScaler and OneHotEncoder refuse some kinds of Dask input.
            seconds, results = time_calls(calls, repeats, patience=0.7, may_fail={"dask-ml"})
            models = {who: model for who, model in models.items() if who in seconds or who not in calls}
            judged = subject.judge and call == "fit"
            errors = {who: subject.judge(model, rows) for who, model in models.items()} if judged else {}
            limit = None if size.startswith("small") else _limit(subject, call, rows, results["shoalwork"])
            yield Cell(f"{subject.title}.{call}", table, size, seconds, errors, limit)


def call_cells(size, wanted, every_form, seed):
    """Small tables come in every form. On the others the forms take turns, unless `every_form`."""
    forms = list(FORMS)
    for first, (name, make) in enumerate(TABLES[size].items()):
        try:
            whole = make(seed)
        except FileNotFoundError:
            continue
        for turn, subject in enumerate(subjects(size, *whole.shape)):
            for form in forms if every_form or size == "small" else [forms[(seed + 2 * first + turn) % len(forms)]]:
                if wanted(f"{subject.title} {name} {form}"):
                    rows = subject.prepare(whole)
                    yield from _cells_of(
                        subject, FORMS[form](rows), f"{name} {len(rows):,} x {rows.shape[1]}, {form}", size
                    )
