"""What the estimators that find centres share."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from shoalwork.algorithms.cluster.kmeans.centres import (
    CentreAssignment,
    NearestCentre,
    assign_to_centres,
    identity_numbering,
)
from shoalwork.algorithms.cluster.kmeans.fit import KMeansParams
from shoalwork.algorithms.cluster.kmeans.init import INITS
from shoalwork.algorithms.sampling.uniform import uniform_sample
from shoalwork.engine.block import Block, Step
from shoalwork.engine.blocks import Blocks
from shoalwork.estimators.base import Transformer, like_input
from shoalwork.estimators.inputs import FiniteCheck, blocks_of, per_row, rows_of
from shoalwork.estimators.parameters import (
    centre_metric_of,
    choice_of,
    count_of,
    nonnegative,
    seed_of,
)
from shoalwork.estimators.pickling import SelfContainedPickle
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.distances import write_distances
from shoalwork.tables.sources.frames import is_dask

_ROWS_FOR_CALLABLE_INIT = 2**16
_MOST_SAVED_LABELS = 2**25
# Dask warns of a graph that carries over 10 MB.
_MOST_GRAPH_BYTES = 2**23


class CentresEstimator(ClassNamePrefixFeaturesOutMixin, ClusterMixin, Transformer, SelfContainedPickle):
    def predict(self, X: Any) -> Any:
        """Each row's nearest centre; lazily for Dask input."""
        return self._labels_of(rows_of(self, X, reset=False))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the inertia of `X` about the fitted centres."""
        blocks = blocks_of(rows_of(self, X, reset=False), sample_weight).then(
            FiniteCheck(), *centre_metric_of(self.metric).centre_steps
        )
        return -assign_to_centres(blocks, self._centres().centres).dispersion.inertia

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def _params(self, rows: Any) -> KMeansParams:
        n_clusters, init = count_of("n_clusters", self.n_clusters), self.init
        if callable(init):
            some = uniform_sample(blocks_of(rows), _ROWS_FOR_CALLABLE_INIT, 0).rows
            init = init(some, n_clusters, random_state=check_random_state(self.random_state))
        init = choice_of("init", init, "search", *INITS) if isinstance(init, str) else np.asarray(init)
        usual_restarts = 10 if isinstance(init, str) and init == "random" else 1
        return KMeansParams(
            n_clusters,
            init,
            usual_restarts if self.n_init == "auto" else count_of("n_init", self.n_init),
            count_of("max_iter", self.max_iter),
            nonnegative("tol", self.tol),
            centre_metric_of(self.metric),
            seed_of(self.random_state),
        )

    def _blocks(self, rows: Any, sample_weight: Any) -> Blocks[Block]:
        if not (steps := centre_metric_of(self.metric).centre_steps):
            return blocks_of(rows, sample_weight, keep=True)
        unit = blocks_of(rows, sample_weight).then(FiniteCheck(), *steps)
        return unit.map(Block.materialized).persist_if_fits(8 * rows.shape[1] + 8)

    def _learn(self, rows: Any, blocks: Blocks[Block], points: Array, by_size: bool) -> CentreAssignment:
        # Labels and inertia belong to the centres as they are shown, so any rounding comes first.
        shown = like_input(points, rows)
        labelled = assign_to_centres(blocks, shown.astype(np.float64), None if by_size else identity_numbering(points))
        self._numbers = labelled.labeller.cluster_ids
        self.cluster_centers_ = shown[np.argsort(self._numbers)]
        self._fetched = {}
        self.labels_ = self._lazy_labels(rows, labelled) if is_dask(rows) else np.concatenate(labelled.labels.collect())
        self.inertia_ = labelled.dispersion.inertia
        return labelled

    def _lazy_labels(self, rows: Any, labelled: CentreAssignment) -> Any:
        """They are fetched now, so that the estimator can be saved after its cluster has closed."""
        import dask.array

        lazy, fetched = None, None
        if rows.shape[0] <= _MOST_SAVED_LABELS:
            narrow = labelled.labels.map(np.asarray, np.min_scalar_type(len(self._numbers) - 1))
            fetched = np.concatenate(narrow.collect())
            if fetched.nbytes <= _MOST_GRAPH_BYTES:
                lazy = dask.array.from_array(fetched, rows.chunks[:1], name=False).astype(np.int32)
        lazy = self._labels_of(rows) if lazy is None else lazy
        self._fetched = {lazy.name: fetched}
        return lazy

    def _learn_whole(self, rows: Any, blocks: Blocks[Block], points: Array) -> CentreAssignment:
        labelled = self._learn(rows, blocks, points, by_size=isinstance(self.init, str))
        warn_if_fewer(labelled.n_occupied, self.n_clusters, stacklevel=4)
        return labelled

    def _centres(self) -> NearestCentre:
        return NearestCentre(np.asarray(self.cluster_centers_, np.float64)[self._numbers], self._numbers)

    def _labels_of(self, rows: Any) -> Any:
        steps = centre_metric_of(self.metric).centre_steps  # labelling itself refuses what is not finite
        return per_row(rows, steps and (FiniteCheck(), *steps), self._centres().label, np.int32)

    def _steps(self) -> tuple[Step, ...]:
        return *centre_metric_of(self.metric).centre_steps, _Distances(self.cluster_centers_)


def warn_if_fewer(found: int, asked: int, stacklevel: int) -> None:
    if found < asked:
        message = f"Number of distinct clusters ({found}) found smaller than n_clusters ({asked})."
        warnings.warn(f"{message} The rows hold no more distinct groups.", ConvergenceWarning, stacklevel=stacklevel)


@dataclass(frozen=True)
class _Distances(Step):
    points: Array

    def apply(self, rows: Array) -> Array:
        self.write(rows, result := np.empty((len(rows), len(self.points)), rows.dtype))
        return result

    def write(self, rows: Array, result: Array) -> None:
        write_distances(rows, self.points, result)
