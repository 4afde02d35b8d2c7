"""What ten times the rows cost, for every method that is not quadratic by definition."""

from functools import partial

import numpy as np
from harness import time_calls

import shoalwork as sw
from tables import generated

_ROWS = 1_000_000
_METHODS = {
    **{
        name: {}
        for name in ("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler", "Normalizer", "Binarizer")
    },
    **{name: {"n_components": 3} for name in ("PCA", "IncrementalPCA", "FactorAnalysis")},
    **{name: {"n_components": 3, "random_state": 0} for name in ("NMF", "FastICA")},
    **{
        name: {"n_clusters": 30, "random_state": 0} for name in ("KMeans", "MiniBatchKMeans", "AgglomerativeClustering")
    },
    "OneHotEncoder": {},
    "DBSCAN": {"min_samples": 10},
    "HDBSCAN": {"min_cluster_size": "auto", "sample": 50_000},
}


def _call(name, rows):
    parameters = _METHODS[name]
    if name.endswith("DBSCAN"):
        rows = np.ascontiguousarray(rows[:, :2])
    if name == "DBSCAN":  # so that a row has as many neighbours in both tables
        parameters = parameters | {"eps": 50 / len(rows) ** 0.5}
    model = getattr(sw, name)(**parameters)
    return partial(
        getattr(model, "fit_predict", None) or model.fit_transform, rows.round() if name == "OneHotEncoder" else rows
    )


def growth_lines(wanted, seed):
    rows = np.abs(generated(10 * _ROWS, 8, 30, 2.0)(seed))
    for name in filter(lambda name: wanted(f"{name} growth"), _METHODS):
        seconds = time_calls({"few": _call(name, rows[:_ROWS]), "many": _call(name, rows)}, repeats=5, patience=4)[0]
        ratio = seconds["many"] / seconds["few"]
        yield f"{ratio:7.1f}x {'met' if ratio <= 12 else 'SHORT':6}{name:26}{seconds['few']:.3f} s on {_ROWS:,} rows"
