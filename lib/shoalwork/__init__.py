"""Cluster tables too big for scikit-learn.

`run` clusters files or frames and returns a `Result`. `load` opens an earlier result, and `predict` labels new rows
with its model. The estimators, such as `KMeans` and `PCA`, work as scikit-learn's do, and take Dask collections too.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from shoalwork.errors import ClusterError as ClusterError
    from shoalwork.errors import InputError as InputError
    from shoalwork.estimators.agglomerative import AgglomerativeClustering as AgglomerativeClustering
    from shoalwork.estimators.dbscan import DBSCAN as DBSCAN
    from shoalwork.estimators.dbscan import choose_eps as choose_eps
    from shoalwork.estimators.factor import FactorAnalysis as FactorAnalysis
    from shoalwork.estimators.gmm import GaussianMixture as GaussianMixture
    from shoalwork.estimators.graph import GraphClustering as GraphClustering
    from shoalwork.estimators.hdbscan import HDBSCAN as HDBSCAN
    from shoalwork.estimators.ica import FastICA as FastICA
    from shoalwork.estimators.kmeans import KMeans as KMeans
    from shoalwork.estimators.lle import LocallyLinearEmbedding as LocallyLinearEmbedding
    from shoalwork.estimators.minibatch import MiniBatchKMeans as MiniBatchKMeans
    from shoalwork.estimators.nmf import NMF as NMF
    from shoalwork.estimators.one_hot import OneHotEncoder as OneHotEncoder
    from shoalwork.estimators.pca import PCA as PCA
    from shoalwork.estimators.pca import IncrementalPCA as IncrementalPCA
    from shoalwork.estimators.scalers import MaxAbsScaler as MaxAbsScaler
    from shoalwork.estimators.scalers import MinMaxScaler as MinMaxScaler
    from shoalwork.estimators.scalers import RobustScaler as RobustScaler
    from shoalwork.estimators.scalers import StandardScaler as StandardScaler
    from shoalwork.estimators.scores import choose_k as choose_k
    from shoalwork.estimators.scores import silhouette_score as silhouette_score
    from shoalwork.estimators.stateless import Binarizer as Binarizer
    from shoalwork.estimators.stateless import Normalizer as Normalizer
    from shoalwork.job.api import predict as predict
    from shoalwork.job.api import read_parquet as read_parquet
    from shoalwork.job.api import run as run
    from shoalwork.job.result import Result as Result
    from shoalwork.job.result import load as load
    from shoalwork.tools.colours import quantize as quantize
    from shoalwork.tools.compare.command import compare as compare
    from shoalwork.tools.diff.command import diff as diff
    from shoalwork.tools.evaluate import evaluate as evaluate
    from shoalwork.tools.export.command import export as export
    from shoalwork.tools.naming import name as name

_NAMES_BY_MODULE = {
    "errors": ["InputError", "ClusterError"],
    "estimators.kmeans": ["KMeans"],
    "estimators.minibatch": ["MiniBatchKMeans"],
    "estimators.pca": ["PCA", "IncrementalPCA"],
    "estimators.scalers": ["StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler"],
    "estimators.stateless": ["Normalizer", "Binarizer"],
    "estimators.one_hot": ["OneHotEncoder"],
    "estimators.nmf": ["NMF"],
    "estimators.factor": ["FactorAnalysis"],
    "estimators.ica": ["FastICA"],
    "estimators.lle": ["LocallyLinearEmbedding"],
    "estimators.dbscan": ["DBSCAN", "choose_eps"],
    "estimators.hdbscan": ["HDBSCAN"],
    "estimators.agglomerative": ["AgglomerativeClustering"],
    "estimators.graph": ["GraphClustering"],
    "estimators.gmm": ["GaussianMixture"],
    "estimators.scores": ["silhouette_score", "choose_k"],
    "job.api": ["run", "predict", "read_parquet"],
    "job.result": ["load", "Result"],
    "tools.colours": ["quantize"],
    "tools.compare.command": ["compare"],
    "tools.diff.command": ["diff"],
    "tools.naming": ["name"],
    "tools.evaluate": ["evaluate"],
    "tools.export.command": ["export"],
}
_MODULE_OF = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}
__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    # Names load on first use, so that the command starts quickly.
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'shoalwork' has no attribute {name!r}")
    return getattr(import_module(f"shoalwork.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
