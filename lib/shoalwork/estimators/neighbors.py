"""The base class of `DBSCAN`, `HDBSCAN` and `AgglomerativeClustering`."""

from concurrent.futures import CancelledError
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import ClusterMixin

from shoalwork.algorithms.metrics.distance import Metric
from shoalwork.algorithms.neighbors.label_index import NearestLabelIndex
from shoalwork.algorithms.stats.column_stats import ColumnStats
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.memory_backend import MemoryBlocks, in_memory
from shoalwork.errors import ClusterError, InputError
from shoalwork.estimators.inputs import FiniteCheck, blocks_of, checked_stats, rows_to_fit, to_row_array, validate_rows
from shoalwork.estimators.pickling import SelfContainedPickle, is_pickled_by_dask


class NeighborsClusterer(ClusterMixin, SelfContainedPickle):
    """Base class of clusterers that work on distances between rows, and label a new row by the nearest fitted one.

    A subclass's `fit` calls `_embed_rows` and sets `_labeller`.
    """

    def predict(self, X: Any) -> Any:
        """Label each row with the cluster of the nearest fitted point, without changing the clusters.

        For `DBSCAN` those points are the core points, for `HDBSCAN` the fitted rows, and for `AgglomerativeClustering`
        the leaves of the tree.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array or frame} of shape (n_rows, n_features)
            Finite rows with the columns that were fitted.

        Returns
        -------
        {ndarray, Dask array} of shape (n_rows,)
            Cluster numbers as int32; lazy for Dask input. `DBSCAN` and `HDBSCAN` give -1 to noise, which includes a row
            that is too far from the nearest point.
        """
        rows = validate_rows(self, X, reset=False)
        points = blocks_of(rows).then(FiniteCheck()).map(self._metric.embed)
        return to_row_array(rows, self._labeller.predict_blocks(points), np.int32)

    def _embed_rows(self, rows: Any, metric: Metric, sample_weight: Any = None) -> tuple[Blocks[Block], ColumnStats]:
        """Return the rows' points under `metric` and their statistics, and remember the metric for `predict`."""
        blocks = blocks_of(rows, sample_weight, persist=True)
        self._metric = metric
        return embed_blocks(blocks, metric)

    def _set_labeller(self, label_index: NearestLabelIndex) -> None:
        """Keep the index for `predict`. A small one is fetched now, so that the estimator can go into a Dask task."""
        self._labeller: Any = (
            _fetch_index(label_index) if _is_on_dask(label_index) and not label_index.is_large else label_index
        )

    def __getstate__(self) -> dict[str, Any]:
        """Fetch an index that lives on the Dask cluster, so that the pickle needs no cluster."""
        is_on_dask = _is_on_dask(getattr(self, "_labeller", None))
        if is_on_dask and is_pickled_by_dask():
            raise InputError(
                f"This {type(self).__name__} holds too many rows to travel with a Dask task. Give the whole "
                "Dask array or frame to its predict."
            )
        try:
            state = super().__getstate__()
            if is_on_dask:
                state["_labeller"] = _fetch_index(self._labeller)
        except (CancelledError, ValueError) as error:  # Dask's, for results that no cluster holds
            raise ClusterError(
                f"This {type(self).__name__} cannot be saved, as its fitted rows can no longer be fetched. Fit it "
                "again, and save it while its cluster and its input are still there."
            ) from error
        return state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _is_on_dask(labeller: object) -> bool:
    return isinstance(labeller, NearestLabelIndex) and not isinstance(labeller.shards, MemoryBlocks)


def _fetch_index(label_index: NearestLabelIndex) -> NearestLabelIndex:
    return replace(label_index, shards=in_memory(label_index.shards.collect()))


def embed_blocks(blocks: Blocks[Block], metric: Metric) -> tuple[Blocks[Block], ColumnStats]:
    """Return the rows' points under `metric`, and checked statistics that give their count and total weight."""
    if metric.zero_is_noise:
        return rows_to_fit(blocks.then(FiniteCheck(), metric).map(Block.materialized), metric)
    return blocks.map(metric.embed), checked_stats(blocks, power=metric.power)
